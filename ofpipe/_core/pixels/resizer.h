// Resizes row by row, so that nothing between the planes and the output leaves the cache.
#pragma once

#include "pixels/filter.h"
#include "pixels/rows.h"
#include "pixels/writer.h"

namespace ofpipe {

class Resizer {
 public:
  // One axis, rounded to 8 bits, then the other. That rounding is why the order has to be Pillow's.
  void run(const Kernels& kernels, const Filter& horizontal, const Filter& vertical,
           bool height_first, int planes, WindowRows& rows, ImageWriter& writer);

 private:
  Scratch memory_;
  std::vector<const uint8_t*> taps_;
};

}  // namespace ofpipe
