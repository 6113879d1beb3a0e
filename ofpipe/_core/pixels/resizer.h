// Resizes row by row, so that nothing between the planes and the output leaves the cache.
#pragma once

#include "pixels/filter.h"
#include "pixels/rows.h"
#include "pixels/strip_resizer.h"
#include "pixels/writer.h"

namespace ofpipe {

class Resizer {
 public:
  // One axis, rounded to 8 bits, then the other. That rounding is why the order has to be Pillow's.
  void run(const Kernels& kernels, const Filter& horizontal, const Filter& vertical,
           bool height_first, int planes, WindowRows& rows, ImageWriter& writer);

 private:
  Scratch memory_;
  StripResizer strip_;
  std::vector<uint8_t*> ring_;  // its rows, twice, so that any run of them lies side by side
};

}  // namespace ofpipe
