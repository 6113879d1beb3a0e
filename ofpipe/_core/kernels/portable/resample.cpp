#include <algorithm>

#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

constexpr int kWidth = 32;  // a fixed width lets the compiler use whatever vectors it has

void sum_fixed_point(const float* const* rows, const float* weights, int taps, int x,
                     uint8_t* out) {
  int sums[kWidth] = {};
  for (int t = 0; t < taps; ++t) {
    const int weight = static_cast<int>(weights[t]);
    for (int i = 0; i < kWidth; ++i) {
      sums[i] += (static_cast<int>(rows[t][x + i]) >> 4) * weight >> 16;
    }
  }
  for (int i = 0; i < kWidth; ++i) {
    out[x + i] = static_cast<uint8_t>(std::clamp((sums[i] + 2) >> 2, 0, 255));
  }
}

void sum_floats(const float* const* rows, const float* weights, int taps, Rounding rounding, int x,
                uint8_t* out) {
  constexpr float kNoFraction = 0x1p23f;  // adding it rounds to a whole number, ties to even
  float sums[kWidth] = {};
  for (int t = 0; t < taps; ++t) {
    for (int i = 0; i < kWidth; ++i) sums[i] += rows[t][x + i] * weights[t];
  }
  for (int i = 0; i < kWidth; ++i) {
    const float value = std::min(255.f, std::max(0.f, sums[i] * rounding.scale + rounding.bias));
    out[x + i] = static_cast<uint8_t>(value + kNoFraction - kNoFraction);
  }
}

}  // namespace

void sum_pixels(const PixelTaps& taps, const uint8_t* in, float* out) {
  constexpr ptrdiff_t kLanes = PixelTaps::kMostChannels, kGroup = PixelTaps::kGroup;
  for (ptrdiff_t i = 0; i < taps.outputs; ++i) {
    const float* weight = taps.weights + (i / kGroup * taps.count * kGroup + i % kGroup) * kLanes;
    const uint8_t* pixel = in + taps.starts[i];
    float sums[kLanes] = {};
    for (int t = 0; t < taps.count; ++t, weight += kGroup * kLanes, pixel += taps.channels) {
      for (int c = 0; c < kLanes; ++c) sums[c] += pixel[c] * weight[c];
    }
    std::copy_n(sums, kLanes, out + i * taps.channels);
  }
}

void sum_samples(const SampleTaps& taps, const uint8_t* in, float* out) {
  const SampleTaps::Tap* tap = taps.taps;
  for (int group = 0; group < taps.groups; ++group, out += SampleTaps::kGroup) {
    float sums[SampleTaps::kGroup] = {};
    for (int t = 0; t < taps.count; ++t, ++tap) {
      for (int i = 0; i < SampleTaps::kGroup; ++i) {
        sums[i] += in[taps.starts[2 * group + i / 4] + static_cast<int>(tap->bytes[i] & 15)] *
                   tap->weights[i];
      }
    }
    std::copy_n(sums, SampleTaps::kGroup, out);
  }
}

void sum_rows(const float* const* rows, const float* weights, int taps, Rounding rounding,
              int count, uint8_t* out) {
  for (int x = 0; x < count; x += kWidth) {
    rounding.fixed_point ? sum_fixed_point(rows, weights, taps, x, out)
                         : sum_floats(rows, weights, taps, rounding, x, out);
  }
}

}  // namespace ofpipe::portable
