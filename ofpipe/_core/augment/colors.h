// Operations that change each pixel where it lies, with Pillow's arithmetic.
#pragma once

#include "augment/tile.h"
#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

void adjust_colors(const Kernels& kernels, const Operation& operation, Tile tile, Scratch& scratch);

}  // namespace ofpipe
