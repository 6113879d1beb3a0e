// The samples of one window, still in YCbCr and subsampled.
#pragma once

#include "memory.h"

namespace ofpipe {

// Part of one component, addressed in that component's own coordinates. Its rows form a ring, so
// that those of a large window are still in the cache when they are read.
struct Plane {
  uint8_t* data;
  ptrdiff_t stride;
  int x, y;      // of data[0]
  int row_mask;  // the rows in the ring, less one

  uint8_t* at(int column, int row) const {
    return data + ((row - y) & row_mask) * stride + (column - x);
  }
};

// A decoder that has started on a window.
class PlaneSource {
 public:
  // Puts the image's row `y` into planes(), with the one chroma sample around it that smooth
  // upsampling needs. Rows above it may be gone. After a fault it does nothing.
  virtual void reach(int y) = 0;
  virtual const Plane* planes() const = 0;

 protected:
  ~PlaneSource() = default;
};

}  // namespace ofpipe
