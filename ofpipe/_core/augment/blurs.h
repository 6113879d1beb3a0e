// The two Gaussian blurs.
#pragma once

#include <vector>

#include "augment/tile.h"
#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

// Without the outer ones that are zero. They lie in `weights`.
SymmetricTaps gaussian_taps(double sigma, int reach, std::vector<int16_t>& weights);

BoxTaps box_taps(float sigma);

// Both change the first `planes` planes.
//
// torchvision's: `reach` taps to each side of a pixel, and a reflection at the edges.
void gaussian_blur(const Kernels& kernels, double sigma, Size reach, Tile tile, int planes,
                   Scratch& scratch);

// Pillow's: three passes of a box along each axis.
void box_blur(const Kernels& kernels, float sigma, Tile tile, int planes, Scratch& scratch);

}  // namespace ofpipe
