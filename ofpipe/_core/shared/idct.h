// libjpeg's inverse DCT, in its very integers.
#pragma once

#include <algorithm>

#include "shared/dct_constants.h"

namespace ofpipe::dct {

// Unsigned, so that absurd coefficients wrap as they do in a vector register.
using Wide = uint32_t;
using Block = int16_t[64];

inline Wide weigh(int16_t a, int16_t b, Factors factors) {
  return static_cast<Wide>(a * factors.first + b * factors.second);
}

inline int16_t wrap(int value) { return static_cast<int16_t>(value); }

template <int kShift>
inline int16_t narrow(Wide value) {
  return static_cast<int16_t>(std::clamp(static_cast<int32_t>(value) >> kShift, -32768, 32767));
}

// Transforms each column of `in`.
template <int kShift>
void transform(const Block& in, Block& out) {
  constexpr Wide kHalf = 1 << (kShift - 1);
  for (int x = 0; x < 8; ++x) {
    const auto at = [&](int y) { return in[8 * y + x]; };
    const Wide sum = (static_cast<Wide>(wrap(at(0) + at(4))) << kPrecision) + kHalf;
    const Wide difference = (static_cast<Wide>(wrap(at(0) - at(4))) << kPrecision) + kHalf;
    const Wide even0 = weigh(at(2), at(6), kEven0), even1 = weigh(at(2), at(6), kEven1);
    const Wide even[4] = {sum + even0, difference + even1, difference - even1, sum - even0};

    const int16_t sum37 = wrap(at(3) + at(7)), sum15 = wrap(at(1) + at(5));
    const Wide shared37 = weigh(sum37, sum15, kShared37), shared15 = weigh(sum37, sum15, kShared15);
    const Wide odd[4] = {
        weigh(at(7), at(1), kOdd0) + shared15, weigh(at(5), at(3), kOdd1) + shared37,
        weigh(at(5), at(3), kOdd2) + shared15, weigh(at(7), at(1), kOdd3) + shared37};
    for (int i = 0; i < 4; ++i) {
      out[8 * i + x] = narrow<kShift>(even[i] + odd[i]);
      out[8 * (7 - i) + x] = narrow<kShift>(even[i] - odd[i]);
    }
  }
}

// As a gather with a fixed stride, which compilers turn into shuffles.
inline void transpose(const Block& in, Block& out) {
#ifndef __CUDACC__  // there it must vanish into the names of registers
#pragma GCC unroll 1
#endif
  for (int y = 0; y < 8; ++y) {
    for (int x = 0; x < 8; ++x) out[8 * x + y] = in[8 * y + x];
  }
}

// One block, from coefficients in natural order.
[[gnu::always_inline]] inline void invert(const int16_t* coefficients, const int16_t* quantizer,
                                          uint8_t (&samples)[64]) {
  Block in, result;
  for (int i = 0; i < 64; ++i) in[i] = wrap(coefficients[i] * quantizer[i]);
  transform<kColumnShift>(in, result);
  transpose(result, in);
  transform<kRowShift>(in, result);
  transpose(result, in);
  for (int i = 0; i < 64; ++i)
    samples[i] = static_cast<uint8_t>(std::clamp<int16_t>(in[i], -128, 127) + 128);
}

}  // namespace ofpipe::dct
