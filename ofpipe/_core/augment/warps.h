// Affine warps, with the conventions of Pillow's Image.transform.
#pragma once

#include "augment/tile.h"
#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

void warp(const Kernels& kernels, const Operation& operation, Tile in, Tile out, Scratch& scratch);

}  // namespace ofpipe
