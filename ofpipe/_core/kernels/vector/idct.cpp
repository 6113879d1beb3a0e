// A block for each part: a vector holds the same row of all of them.
#include "kernels/vector/vectors.h"
#include "shared/dct_constants.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// Twice as many lanes as a vector has room for: pairs of inputs, or their weighted sums.
struct InputPairs {
  I16 low, high;
};

struct Sums {
  U32 low, high;  // unsigned, so that absurd coefficients wrap

  Sums operator+(Sums other) const { return {low + other.low, high + other.high}; }
  Sums operator-(Sums other) const { return {low - other.low, high - other.high}; }
};

OFPIPE_INLINE InputPairs pair_up(U16 a, U16 b) {
  return {zip_low(I16(a), I16(b)), zip_high(I16(a), I16(b))};
}

OFPIPE_INLINE Sums weigh(InputPairs pairs, dct::Factors factors) {
  const I16 both = factor_pair(factors.first, factors.second);
  return {U32(dot(pairs.low, both)), U32(dot(pairs.high, both))};
}

OFPIPE_INLINE Sums weigh(InputPairs pairs, dct::Factors factors, Sums plus) {
  const I16 both = factor_pair(factors.first, factors.second);
  return {U32(add_dot(I32(plus.low), pairs.low, both)),
          U32(add_dot(I32(plus.high), pairs.high, both))};
}

template <int kShift>
OFPIPE_INLINE void transform(I16 (&v)[8]) {
  using namespace dct;
  const auto in = [&](int i) { return U16(v[i]); };
  // Paired with 16, the rounding term comes out of the same multiplication.
  constexpr Factors kScaleAndRound = {1 << kPrecision, 1 << (kShift - 5)};
  const Sums sum = weigh(pair_up(in(0) + in(4), all<U16>(16)), kScaleAndRound);
  const Sums difference = weigh(pair_up(in(0) - in(4), all<U16>(16)), kScaleAndRound);
  const InputPairs in26 = pair_up(in(2), in(6)), in71 = pair_up(in(7), in(1));
  const InputPairs in53 = pair_up(in(5), in(3)), sums = pair_up(in(3) + in(7), in(1) + in(5));
  const Sums shared37 = weigh(sums, kShared37), shared15 = weigh(sums, kShared15);
  const auto narrow = [](Sums wide) {
    return pack_signed(I32(wide.low) >> kShift, I32(wide.high) >> kShift);
  };
  const auto butterfly = [&](int i, Sums even, Sums odd) {
    v[i] = narrow(even + odd), v[7 - i] = narrow(even - odd);
  };
  const Sums even0 = weigh(in26, kEven0);
  butterfly(0, sum + even0, weigh(in71, kOdd0, shared15));
  butterfly(3, sum - even0, weigh(in71, kOdd3, shared37));
  const Sums even1 = weigh(in26, kEven1);
  butterfly(1, difference + even1, weigh(in53, kOdd1, shared37));
  butterfly(2, difference - even1, weigh(in53, kOdd2, shared15));
}

// From columns of 16-bit values to bytes; rows[i] gets rows 2i and 2i + 1 of each block.
OFPIPE_INLINE void to_rows(const I16 (&columns)[8], U8 (&rows)[4]) {
  for (int i = 0; i < 4; ++i) rows[i] = U8(pack_signed(columns[2 * i], columns[2 * i + 1])) ^ 128;
  for (int round = 0; round < 3; ++round) {
    const U8 a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = zip_low(a, c), rows[1] = zip_high(a, c);
    rows[2] = zip_low(b, d), rows[3] = zip_high(b, d);
  }
}

}  // namespace

[[gnu::flatten]] void inverse_dct(const BlockRun& run) {
  const BlockRun blocks = run;  // a copy, which the byte stores below cannot alias
  for (int first = 0; first < blocks.count; first += kParts) {
    const auto block = [&](int part) {  // the last one fills the parts that are left over
      return part == 0 || first + part < blocks.count ? first + part : blocks.count - 1;
    };
    I16 v[8];
    U8 rows[4];
    for (int y = 0; y < 8; ++y) {
      const U16 coefficients = load_parts<U16>([&](int part) {
        return blocks.coefficients + block(part) * blocks.coefficient_step + 8 * y;
      });
      v[y] = I16(coefficients * U16(load_repeated(blocks.quantizer + 8 * y)));
    }
    transform<dct::kColumnShift>(v);
    transpose(v);
    transform<dct::kRowShift>(v);
    to_rows(v, rows);
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) {
      uint8_t* const out = blocks.out + block(part) * blocks.out_step;
#pragma GCC unroll 8
      for (int y = 0; y < 8; ++y) {
        store_piece<8>(out + y * blocks.out_stride, rows[y / 2], 2 * part + y % 2);
      }
    }
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
