// Decoding at a half, a quarter or an eighth of the size, from each block's low frequencies alone.
#pragma once

#include "jpeg/header.h"
#include "kernels/kernels.h"

namespace ofpipe {

constexpr int kMostReduction = 8;

// The same scan as a smaller image. Subsampled chroma is reduced half as much, so it needs no
// upsampling.
Header reduced(Header header, int factor);

// To `wide` by `high` samples a block. Each is 1, 2, 4 or 8, and at most twice the other.
void reduced_inverse_dct(const BlockRun& blocks, int wide, int high);

}  // namespace ofpipe
