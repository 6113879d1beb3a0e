// From a crop of the upright image to work on the samples as they are stored, for a CPU or a GPU.
#pragma once

#include <algorithm>
#include <optional>

#include "jpeg/header.h"
#include "pixels/filter_cache.h"

namespace ofpipe {

// A row of the plan (ofpipe/_plan/crops.py): take the window of the upright image, resize it,
// keep the part at (left, top) that fills the output, and flip that.
struct Crop {
  static constexpr int kMaxOutputSide = 1 << 16;

  int32_t x, y, width, height;
  int32_t resized_width, resized_height;
  int32_t left, top, out_width, out_height;
  int32_t flip, orientation;

  bool fits(int upright_width, int upright_height) const;
};

inline bool is_resized(const Crop& crop, const Resampling& resampling) {
  return crop.resized_width != crop.width || crop.resized_height != crop.height ||
         resampling.across.exist() || resampling.down.exist();
}

// One of the images that are made of a file.
struct Request {
  Crop crop;
  Resampling resampling;
  bool needs_only_luma;
};

inline int64_t area_of(Rect rect) { return int64_t{rect.width} * rect.height; }

inline Rect union_of(Rect a, Rect b) {
  const int x = std::min(a.x, b.x), y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x,
          std::max(a.y + a.height, b.y + b.height) - y};
}

// A window of the image as it is decoded, at one over `reduction` of its size.
struct Footprint {
  Rect window;
  int reduction;
};

// All that a crop's window covers. Nothing for a crop that does not fit the image.
std::optional<Footprint> footprint_of(const Header& header, const Crop& crop,
                                      Resampling resampling);

// Decode the window, which is only what the filters read, resize it, and turn the result.
struct Route : Footprint {
  const Filter *horizontal, *vertical;  // null if nothing is resized
  bool height_first;
  Orientation orientation;
};

class RouteBuilder {
 public:
  // Nothing for a crop that does not fit the image. The filters are valid until the next call.
  std::optional<Route> build(const Header& header, const Crop& crop, Resampling resampling,
                             bool is_horizontal);

 private:
  FilterCache horizontal_, vertical_;
};

}  // namespace ofpipe
