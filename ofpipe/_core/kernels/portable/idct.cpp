#include <algorithm>

#include "kernels/dct_constants.h"
#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

using namespace dct;

// Unsigned, so that absurd coefficients wrap as they do in a vector register.
using Wide = uint32_t;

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
void transform(const int16_t (&in)[8][8], int16_t (&out)[8][8]) {
  constexpr Wide kHalf = 1 << (kShift - 1);
  for (int x = 0; x < 8; ++x) {
    const Wide sum = (static_cast<Wide>(wrap(in[0][x] + in[4][x])) << kPrecision) + kHalf;
    const Wide difference = (static_cast<Wide>(wrap(in[0][x] - in[4][x])) << kPrecision) + kHalf;
    const Wide even0 = weigh(in[2][x], in[6][x], kEven0), even1 = weigh(in[2][x], in[6][x], kEven1);
    const Wide even[4] = {sum + even0, difference + even1, difference - even1, sum - even0};

    const int16_t sum37 = wrap(in[3][x] + in[7][x]), sum15 = wrap(in[1][x] + in[5][x]);
    const Wide shared37 = weigh(sum37, sum15, kShared37), shared15 = weigh(sum37, sum15, kShared15);
    const Wide odd[4] = {
        weigh(in[7][x], in[1][x], kOdd0) + shared15, weigh(in[5][x], in[3][x], kOdd1) + shared37,
        weigh(in[5][x], in[3][x], kOdd2) + shared15, weigh(in[7][x], in[1][x], kOdd3) + shared37};
    for (int i = 0; i < 4; ++i) {
      out[i][x] = narrow<kShift>(even[i] + odd[i]);
      out[7 - i][x] = narrow<kShift>(even[i] - odd[i]);
    }
  }
}

}  // namespace

void inverse_dct(const BlockRun& blocks) {
  for (int block = 0; block < blocks.count; ++block) {
    const int16_t* const coefficients = blocks.coefficients + block * blocks.coefficient_step;
    uint8_t* const out = blocks.out + block * blocks.out_step;
    int16_t in[8][8], result[8][8];
    for (int i = 0; i < 64; ++i) in[i / 8][i % 8] = wrap(coefficients[i] * blocks.quantizer[i]);
    transform<kColumnShift>(in, result);
    for (int y = 0; y < 8; ++y) {
      for (int x = 0; x < 8; ++x) in[x][y] = result[y][x];
    }
    transform<kRowShift>(in, result);
    for (int y = 0; y < 8; ++y) {
      for (int x = 0; x < 8; ++x) {
        out[y * blocks.out_stride + x] =
            static_cast<uint8_t>(std::clamp(result[x][y] + 128, 0, 255));
      }
    }
  }
}

}  // namespace ofpipe::portable
