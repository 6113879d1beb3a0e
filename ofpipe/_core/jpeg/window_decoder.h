// From seek points to the samples of one window, still in YCbCr and subsampled.
#pragma once

#include "jpeg/lanes.h"
#include "kernels/kernels.h"
#include "status.h"

namespace ofpipe {

struct Rect {
  int x, y, width, height;
};

// Part of one component, addressed in that component's own coordinates.
struct Plane {
  uint8_t* data;
  ptrdiff_t stride;
  int x, y;  // of data[0]

  uint8_t* at(int column, int row) const { return data + (row - y) * stride + (column - x); }
};

class WindowDecoder {
 public:
  explicit WindowDecoder(LaneMemory& memory);

  // Fills planes() with the first `components` components of a window that lies in the image,
  // and the one chroma sample around it that smooth upsampling needs.
  Status decode(const Kernels& kernels, const Header& header, const HuffmanTables& tables,
                const ScanBits& scan, Bytes seek_points, Rect window, int components);

  const Plane* planes() const { return planes_; }

 private:
  // A row of MCUs on its way through a lane. MCUs are numbered through the whole image.
  struct Row {
    int number;
    int mcu;         // the first of the current piece
    int piece_mcus;  // the length of the current piece
    int first_wanted, end;
    int dc[3];
  };

  void lay_out_planes(Rect window);
  void choose_tables();
  void start_row(int lane, int number);
  bool start_piece(int lane);
  void finish_piece(int lane);
  void move_lane(int from, int to);
  Status run();

  LaneMemory& memory_;
  Scratch samples_;
  Plane planes_[3] = {};
  Row rows_[kLanes] = {};
  LaneCursor cursors_[kLanes] = {};

  // The call in progress.
  const Kernels* kernels_ = nullptr;
  const Header* header_ = nullptr;
  const HuffmanTables* tables_ = nullptr;
  const ScanBits* scan_ = nullptr;
  Bytes seek_points_;
  int stride_ = 0, components_ = 0;
  Rect mcus_ = {};
};

}  // namespace ofpipe
