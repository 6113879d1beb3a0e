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
      const auto pair = static_cast<int16_t>((in[i - t * step] + in[i + t * step]) << kShift);
      sums[i] = static_cast<int16_t>(sums[i] + ((pair * taps.weights[t] + (1 << 14)) >> 15));
    }
  }
}

}  // namespace

void smooth(const uint8_t* in, ptrdiff_t stride, size_t count, uint8_t* __restrict out) {
  for (size_t i = 0; i < count; ++i, ++in) {
    const auto three = [](const uint8_t* at) { return at[-1] + at[0] + at[1]; };
    const auto sum =
        static_cast<uint16_t>(three(in - stride) + three(in) + three(in + stride) + 4 * *in + 6);
    out[i] = static_cast<uint8_t>(sum / 13);
  }
}

void blur_down(const uint8_t* in, ptrdiff_t stride, SymmetricTaps taps, size_t count,
               int16_t* out) {
  for (size_t i = 0; i < count; i += kWidth) {
    int16_t sums[kWidth];
    weigh<SymmetricTaps::kFractionBits>(in + i, stride, taps, sums);
    std::copy_n(sums, kWidth, out + i);
  }
}

void blur_across(const int16_t* in, ptrdiff_t stride, SymmetricTaps taps, int width, int rows,
                 uint8_t* out) {
  constexpr int kBits = SymmetricTaps::kFractionBits;
  for (; rows > 0; --rows, in += stride, out += width) {
    for (int x = 0; x < width; x += kWidth) {
      int16_t sums[kWidth];
      weigh<0>(in + x, 1, taps, sums);
      for (int i = 0; i < std::min(kWidth, width - x); ++i) {
        out[x + i] = static_cast<uint8_t>(std::min((sums[i] + (1 << (kBits - 1))) >> kBits, 255));
      }
    }
  }
}

void box_blur(const uint8_t* in, ptrdiff_t step, BoxTaps taps, size_t count,
              uint8_t* __restrict out) {
  const ptrdiff_t far = (taps.reach + 1) * step;
  const uint32_t inner = taps.inner_weight, outer = taps.outer_weight;
  for (size_t x = 0; x < count; x += kWidth, in += kWidth) {
    uint16_t sums[kWidth] = {};
    for (int t = -taps.reach; t <= taps.reach; ++t) {
      for (int i = 0; i < kWidth; ++i) sums[i] = static_cast<uint16_t>(sums[i] + in[i + t * step]);
    }
    for (int i = 0; i < kWidth; ++i) {
      const uint32_t total = sums[i] * inner + (in[i - far] + in[i + far]) * outer;
      out[x + i] = static_cast<uint8_t>((total + BoxTaps::kOne / 2) / BoxTaps::kOne);
    }
  }
}

}  // namespace ofpipe::portable
