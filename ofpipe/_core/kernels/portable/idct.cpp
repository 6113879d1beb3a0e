#include <algorithm>
#include <cstring>

#include "kernels/dct_constants.h"
#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

using namespace dct;

// Unsigned, so that absurd coefficients wrap as they do in a vector register.
using Wide = uint32_t;
using Block = int16_t[64];

Wide weigh(int16_t a, int16_t b, Factors factors) {
  return static_cast<Wide>(a * factors.first + b * factors.second);
}

int16_t wrap(int value) { return static_cast<int16_t>(value); }

template <int kShift>
int16_t narrow(Wide value) {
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
void transpose(const Block& in, Block& out) {
#pragma GCC unroll 1
  for (int y = 0; y < 8; ++y) {
    for (int x = 0; x < 8; ++x) out[8 * x + y] = in[8 * y + x];
  }
}

}  // namespace

void inverse_dct(const BlockRun& blocks) {
  for (int block = 0; block < blocks.count; ++block) {
    const int16_t* const coefficients = blocks.coefficients + block * blocks.coefficient_step;
    uint8_t* const out = blocks.out + block * blocks.out_step;
    Block in, result;
    for (int i = 0; i < 64; ++i) in[i] = wrap(coefficients[i] * blocks.quantizer[i]);
    transform<kColumnShift>(in, result);
    transpose(result, in);
    transform<kRowShift>(in, result);
    transpose(result, in);
    uint8_t samples[64];
    for (int i = 0; i < 64; ++i)
      samples[i] = static_cast<uint8_t>(std::clamp<int16_t>(in[i], -128, 127) + 128);
    for (int y = 0; y < 8; ++y) std::memcpy(out + y * blocks.out_stride, samples + 8 * y, 8);
  }
}

}  // namespace ofpipe::portable
