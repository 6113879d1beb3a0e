#include <algorithm>

#include "kernels/levels.h"
#include "pixels/filter.h"

namespace ofpipe::portable {
namespace {

uint8_t to_sample(int sum, int shift) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (shift - 1))) >> shift, 0, 255));
}

}  // namespace

void resize_row(const Filter& shared_filter, const uint8_t* const* in, int planes,
                uint8_t* const* out) {
  const Filter filter = shared_filter;  // a copy, which the byte stores below cannot alias
  for (int plane = 0; plane < planes; ++plane) {
    for (int i = 0; i < filter.outputs; ++i) {
      const uint8_t* const samples = in[plane] + filter.first[i];
      const int16_t* const weights = filter.weights + static_cast<ptrdiff_t>(i) * filter.row_size;
      int sum = 0;
      for (int t = 0; t < filter.taps[i]; ++t) sum += samples[t] * weights[t];
      out[plane][i] = to_sample(sum, filter.shift);
    }
  }
}

void blend_rows(const uint8_t* const* rows, const int16_t* weights, int taps, int shift, int count,
                uint8_t* out) {
  constexpr int kWidth = 32;  // a fixed width lets the compiler use whatever vectors it has
  for (int x = 0; x < count; x += kWidth) {
    int sums[kWidth] = {};
    for (int t = 0; t < taps; ++t) {
      for (int i = 0; i < kWidth; ++i) sums[i] += rows[t][x + i] * weights[t];
    }
    for (int i = 0; i < kWidth; ++i) out[x + i] = to_sample(sums[i], shift);
  }
}

}  // namespace ofpipe::portable
