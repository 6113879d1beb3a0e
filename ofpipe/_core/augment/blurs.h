// The two Gaussian blurs.
#pragma once

#include "augment/tile.h"
#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

// torchvision's: `reach` taps to each side of a pixel, and a reflection at the edges.
void gaussian_blur(const Kernels& kernels, double sigma, Size reach, Tile tile, Scratch& scratch);

// Pillow's: three passes of a box along each axis.
void box_blur(const Kernels& kernels, float sigma, Tile tile, Scratch& scratch);

}  // namespace ofpipe
