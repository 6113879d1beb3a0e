// All stages for one image at a time, with the memory that they reuse. One per thread.
#pragma once

#include "geometry.h"
#include "jpeg/walker.h"
#include "pixels/resizer.h"

namespace ofpipe {

class Decoder {
 public:
  static constexpr int kMaxOutputSide = Crop::kMaxOutputSide;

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
  RouteBuilder routes_;
  Resizer resizer_;
  ImageWriter writer_;
};

}  // namespace ofpipe
