// Resizes a whole 8-bit image with interleaved channels by given taps, in OpenCV's arithmetic.
#pragma once

#include <optional>
#include <vector>

#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

// Output i is the sum over t < taps of weight(i, t) * input[first(i) + t], with edges repeated.
// The table has a row per output: `first` as an int32, then the weights as floats.
struct TapTable {
  const uint8_t* rows;
  int outputs, taps;

  const uint8_t* row(int i) const { return rows + size_t{4} * (1 + taps) * i; }
  int first(int i) const { return load<int32_t>(row(i)); }
  float weight(int i, int t) const { return load<float>(row(i) + 4 * (1 + t)); }
};

class Resampler {
 public:
  // Every `first` must lie from -taps to the length of its axis.
  void run(const Kernels& kernels, const PixelGrid& image, const TapTable& across,
           const TapTable& down, Rounding rounding, uint8_t* out);

 private:
  PixelTaps spread(const TapTable& across, int channels);
  std::optional<SampleTaps> pack(const TapTable& across, int channels);

  std::vector<int32_t> starts_, held_;
  std::vector<float> column_weights_, row_weights_;
  std::vector<const float*> rows_;
  Scratch sample_taps_, source_, ring_, result_;
};

}  // namespace ofpipe
