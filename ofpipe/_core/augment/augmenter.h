// Runs a program on one image at a time, with the memory that it reuses.
#pragma once

#include "augment/tile.h"
#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

class Augmenter {
 public:
  // For the caller to fill.
  Tile start(Size size);

  // The program fits that image, and has no erasures. The result lasts until the next start.
  Tile run(const Kernels& kernels, Program program);

 private:
  Tile next_tile(Size size);

  Tile tile_ = {};
  Scratch tiles_[2], scratch_;
  int current_ = 0;
};

}  // namespace ofpipe
