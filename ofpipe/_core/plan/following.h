// Takes a mask through its image's crop, and through the geometry of its program. It is the twin of
// the functions for masks in ofpipe/_plan/following.py.
#pragma once

#include <vector>

#include "augment/operation.h"
#include "geometry.h"
#include "shared/frames.h"

namespace ofpipe {

// Unsigned values of 1 or 2 bytes, in rows without gaps.
struct Mask : Size {
  const uint8_t* values;
  int value_size;
};

// One per thread.
class MaskFollower {
 public:
  // False if the crop does not fit. `is_exact` takes the centres of pixels, as "nearest-exact"
  // does.
  bool start(const Mask& mask, const Crop& crop, bool is_exact);

  // Any operation that fits the size so far. Only flips, warps and frames do something.
  void follow(const Operation& operation);

  Size size() const { return {static_cast<int>(columns_.size()), static_cast<int>(rows_.size())}; }

  // Tells whether any place has got the fill.
  bool write(int64_t fill, int64_t* out) const;

 private:
  using Offsets = std::vector<int64_t>;

  template <class T>
  bool gather(T fill, T* out) const;
  void reframe(const Frame& frame);
  void warp(const Operation& operation);

  // Only a warp moves values. The value at (x, y) is number rows_[y] + columns_[x] of the source,
  // or the fill if either is negative, or if the value itself is after a warp.
  Mask source_ = {};
  Offsets rows_, columns_, spare_;
  Scratch before_warp_, after_warp_;
};

}  // namespace ofpipe
