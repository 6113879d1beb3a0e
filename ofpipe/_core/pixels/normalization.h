// The float that each sample of each channel becomes.
#pragma once

#include "kernels/kernels.h"

namespace ofpipe {

// `table` has 256 values for each of three channels. Only the first `channels` need to mean
// anything.
Normalization normalization_of(const float* table, int channels = 3);

// For a row of that one channel, or of all three in turn. It points into `normalization`.
RowValues row_values(const Normalization& normalization, int channel, bool interleaved);

}  // namespace ofpipe
