#include <algorithm>

#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

constexpr int kWidth = 32;  // a fixed width lets the compiler use whatever vectors it has

// Of the samples shifted up by kShift.
template <int kShift, class Sample>
void weigh(const Sample* in, ptrdiff_t step, SymmetricTaps taps, int16_t (&sums)[kWidth]) {
  std::fill_n(sums, kWidth, 0);
  for (int t = 0; t <= taps.reach; ++t) {
    for (int i = 0; i < kWidth; ++i) {
      const int pair = (in[i - t * step] + in[i + t * step]) << kShift;
      sums[i] = plus_pair(sums[i], pair, taps.weights[t]);
    }
  }
}

}  // namespace

void smooth(const uint8_t* in, ptrdiff_t stride, size_t count, uint8_t* __restrict out) {
  for (size_t i = 0; i < count; ++i, ++in) {
    const auto three = [](const uint8_t* at) { return at[-1] + at[0] + at[1]; };
    out[i] = smoothed(three(in - stride) + three(in) + three(in + stride), *in);
  }
}

void blur_down(const uint8_t* in, SymmetricTaps taps, int width, int rows, int16_t* out,
               ptrdiff_t stride) {
  for (; rows > 0; --rows, in += width, out += stride) {
    for (int x = 0; x < width; x += kWidth) {
      int16_t sums[kWidth];
      weigh<SymmetricTaps::kFractionBits>(in + x, width, taps, sums);
      std::copy_n(sums, kWidth, out + x);
    }
  }
}

void blur_across(const int16_t* in, ptrdiff_t stride, SymmetricTaps taps, int width, int rows,
                 uint8_t* out) {
  for (; rows > 0; --rows, in += stride, out += width) {
    for (int x = 0; x < width; x += kWidth) {
      int16_t sums[kWidth];
      weigh<0>(in + x, 1, taps, sums);
      for (int i = 0; i < std::min(kWidth, width - x); ++i) {
        out[x + i] = gaussian_sample(sums[i]);
      }
    }
  }
}

void box_blur(const uint8_t* in, ptrdiff_t step, BoxTaps taps, size_t count,
              uint8_t* __restrict out) {
  const ptrdiff_t far = (taps.reach + 1) * step;
  for (size_t x = 0; x < count; x += kWidth, in += kWidth) {
    uint16_t sums[kWidth] = {};
    for (int t = -taps.reach; t <= taps.reach; ++t) {
      for (int i = 0; i < kWidth; ++i) sums[i] = static_cast<uint16_t>(sums[i] + in[i + t * step]);
    }
    for (int i = 0; i < kWidth; ++i) {
      out[x + i] = box_sample(sums[i], in[i - far] + in[i + far], taps);
    }
  }
}

}  // namespace ofpipe::portable
