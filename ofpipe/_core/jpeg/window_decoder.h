// From seek points to the samples of one window, a few rows of MCUs ahead of their reader.
#pragma once

#include <vector>

#include "jpeg/lanes.h"
#include "jpeg/planes.h"
#include "jpeg/scan_bits.h"
#include "kernels/kernels.h"
#include "status.h"

namespace ofpipe {

struct Scan {
  const Header* header;
  const HuffmanTables* tables;
  const ScanBits* bits;
  Bytes seek_points;
};

class WindowDecoder final : public PlaneSource {
 public:
  // Prepares for the first `components` components of a window that lies in the image.
  Status start(const Kernels& kernels, const Scan& scan, Rect window, int components);

  void reach(int y) override;
  const Plane* planes() const override { return planes_; }
  Status status() const { return status_; }

 private:
  // What a lane decodes from one seek point on, piece by piece. It ends within one row of MCUs.
  // MCUs are numbered through the whole image.
  struct Stretch {
    int row;
    int mcu;         // the first of the current piece
    int piece_mcus;  // the length of the current piece
    int first_wanted, end;
    int dc[3];
  };

  void lay_out_planes();
  void choose_tables();
  void fill_idle_lanes(int end_row);
  void start_stretch(int lane);
  void start_piece(int lane);
  bool serve(int lane);
  void finish_piece(int lane);
  int row_start(int row) const { return row * scan_.header->mcus_wide + mcus_.x; }

  Lanes lanes_ = {};
  Stretch stretches_[kMostLanes] = {};
  Scratch samples_;
  Plane planes_[3] = {};

  // The window in progress. Rows are rows of MCUs.
  const Kernels* kernels_ = nullptr;
  Scan scan_ = {};
  Status status_ = Status::kOk;
  Rect mcus_ = {};
  int components_ = 0, mcu_height_ = 0;
  int stride_ = 0, most_piece_mcus_ = 0, stretch_mcus_ = 0, ring_rows_ = 0;
  uint32_t busy_ = 0;                // a bit for each lane
  int next_row_ = 0, next_mcu_ = 0;  // that no lane has taken yet
  int unfinished_row_ = 0;           // the first
  std::vector<int> mcus_left_;       // by row, from the window's top
};

}  // namespace ofpipe
