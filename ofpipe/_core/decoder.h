// All stages for one image at a time, with the memory that they reuse. One per thread.
#pragma once

#include "jpeg/walker.h"
#include "pixels/resizer.h"

namespace ofpipe {

// A row of the plan (ofpipe/_plan/crops.py): take the window of the upright image, resize it,
// keep the part at (left, top) that fills the output, and flip that.
struct Crop {
  int32_t x, y, width, height;
  int32_t resized_width, resized_height;
  int32_t left, top, out_width, out_height;
  int32_t flip, orientation;
};

// One of the images that are made of a file.
struct Request {
  Crop crop;
  Resampling resampling;
  bool needs_only_luma;
};

class Decoder {
 public:
  static constexpr int kMaxOutputSide = 1 << 16;

  // False for a file that is left to Pillow. Else the other calls work on this one from now on.
  bool open(const Kernels& kernels, Bytes file);

  // Checks the whole scan and gives its seek points.
  Status survey(size_t bytes_per_point, std::vector<uint64_t>& points);

  // Where that is quicker, decodes the union of these windows once, for the calls of `decode`.
  Status prepare(Bytes seek_points, const std::vector<Request>& requests);

  // `out` has room for crop.out_width * crop.out_height pixels.
  Status decode(Bytes seek_points, const Crop& crop, Resampling resampling,
                const PixelFormat& format, uint8_t* out);

 private:
  // A part of the image as it is decoded.
  struct Region {
    Rect window;
    int reduction, components;

    bool is_decoded_like(const Region& other) const {
      return reduction == other.reduction && components == other.components;
    }
  };

  Status start_rows(Bytes seek_points, const Region& region);

  const Kernels* kernels_ = nullptr;
  Region held_ = {};
  Header reduced_;
  Header header_;
  HuffmanTables tables_;
  ScanBits scan_;
  ScanWalker walker_;
  WindowDecoder window_decoder_;
  WindowRows rows_;
  FilterBuilder horizontal_, vertical_;
  Resizer resizer_;
  ImageWriter writer_;
};

}  // namespace ofpipe
