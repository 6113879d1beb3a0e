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

// The end of the second pass, for four rows each. They come out in turns: 0, 4, 1, 5 and so on.
// A multiplication rounds and stands in for the last shift, since the ports that shift are the busy
// ones. No sum of that pass is near enough to 2 ** 31 for this to differ from rounding first.
OFPIPE_INLINE I16 to_samples(U32 upper, U32 lower) {
  return multiply_rounded(high_shorts(upper, lower), all<I16>(1 << (31 - dct::kRowShift)));
}

template <int kShift>
OFPIPE_INLINE void transform(I16 (&v)[8]) {
  using namespace dct;
  const auto in = [&](int i) { return U16(v[i]); };
  Sums sum, difference;
  if constexpr (kShift == kRowShift) {
    const InputPairs both = pair_up(in(0) + in(4), in(0) - in(4));
    sum = weigh(both, {1 << kPrecision, 0}), difference = weigh(both, {0, 1 << kPrecision});
  } else {  // paired with 16, the rounding term comes out of the same multiplication
    constexpr Factors kScaleAndRound = {1 << kPrecision, 1 << (kShift - 5)};
    sum = weigh(pair_up(in(0) + in(4), all<U16>(16)), kScaleAndRound);
    difference = weigh(pair_up(in(0) - in(4), all<U16>(16)), kScaleAndRound);
  }
  const InputPairs in26 = pair_up(in(2), in(6)), in71 = pair_up(in(7), in(1));
  const InputPairs in53 = pair_up(in(5), in(3)), sums = pair_up(in(3) + in(7), in(1) + in(5));
  const Sums shared37 = weigh(sums, kShared37), shared15 = weigh(sums, kShared15);
  const auto narrow = [](Sums wide) {
    if constexpr (kShift == kRowShift) {
      return to_samples(wide.low, wide.high);
    } else {
      return pack_signed(I32(wide.low) >> kShift, I32(wide.high) >> kShift);
    }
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

// From columns of 16-bit values to bytes; rows[i] gets rows i and i + 4 of each block.
OFPIPE_INLINE void to_rows(const I16 (&columns)[8], U8 (&rows)[4]) {
  for (int i = 0; i < 4; ++i) rows[i] = U8(pack_signed(columns[2 * i], columns[2 * i + 1])) ^ 128;
  for (int round = 0; round < 3; ++round) {
    const U8 a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = zip_low(a, c), rows[1] = zip_high(a, c);
    rows[2] = zip_low(b, d), rows[3] = zip_high(b, d);
  }
}

// Where inputs 4 to 7 are zeros, from the pairs of inputs 0 and 2, and 1 and 3. It does not shift.
template <int kRounding>
OFPIPE_INLINE void transform_half(I16 in02, I16 in13, I32 (&out)[8]) {
  using namespace dct;
  constexpr int kEven[4] = {kEven0.first, kEven1.first, -kEven1.first, -kEven0.first};
  constexpr Factors kOdd[4] = {{kOdd0.second + kShared15.second, kShared15.first},
                               {kShared37.second, kOdd1.second + kShared37.first},
                               {kShared15.second, kOdd2.second + kShared15.first},
                               {kOdd3.second + kShared37.second, kShared37.first}};
  for (int i = 0; i < 4; ++i) {
    const I32 even = dot(in02, factor_pair(1 << kPrecision, kEven[i])) + kRounding;
    const I32 odd = dot(in13, factor_pair(kOdd[i].first, kOdd[i].second));
    out[i] = even + odd, out[7 - i] = even - odd;
  }
}

struct Block {
  int16_t* coefficients;
  const int16_t* quantizer;
  uint8_t* out;
  ptrdiff_t stride;
};

// Dequantizes the first rows of a block for each part, and leaves zeros there.
template <int kRows>
OFPIPE_INLINE void take_rows(const Block (&blocks)[kParts], I16 (&rows)[kRows]) {
  for (int y = 0; y < kRows; y += kParts) {
    for (int i = 0; i < kParts; ++i) {
      const Block& block = blocks[i];
      rows[y + i] = I16(load<U16>(block.coefficients + 8 * y) * load<U16>(block.quantizer + 8 * y));
    }
    transpose_parts(rows + y);
  }
  for (const Block& block : blocks) {
#pragma GCC unroll 8
    for (int i = 0; i < 8 * kRows; i += kShorts) store(block.coefficients + i, I16{});
  }
}

// Each kind of block has a first pass into kHalfway vectors, and a second from those into columns.
struct Dense {
  static constexpr int kHalfway = 8;

  OFPIPE_INLINE static void first_pass(const Block (&blocks)[kParts], I16 (&halfway)[kHalfway]) {
    I16 v[8];
    take_rows(blocks, v);
    transform<dct::kColumnShift>(v);
    transpose(v);
    for (int i = 0; i < 8; ++i) halfway[i] = v[i];
  }

  OFPIPE_INLINE static void second_pass(const I16 (&halfway)[kHalfway], I16 (&v)[8]) {
    for (int i = 0; i < 8; ++i) v[i] = halfway[i];
    transform<dct::kRowShift>(v);
  }
};

// Blocks with only the lowest four by four frequencies.
struct Sparse {
  static constexpr int kHalfway = 4;

  OFPIPE_INLINE static void first_pass(const Block (&blocks)[kParts], I16 (&halfway)[kHalfway]) {
    I16 rows[4];
    take_rows(blocks, rows);
    // Columns go in the order 0, 2, 1, 3, so that the second pass finds its pairs side by side.
    const auto paired = [](I16 a, I16 b) {
      static constexpr uint8_t kOrder[] = {0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15};
      return I16(shuffle(U8(zip_low(a, b)), load_repeated(kOrder)));
    };
    I32 sums[8];
    transform_half<1 << (dct::kColumnShift - 1)>(paired(rows[0], rows[2]), paired(rows[1], rows[3]),
                                                 sums);
    for (I32& row : sums) row >>= dct::kColumnShift;
    for (int half = 0; half < 2; ++half) {
      const I32* const four = sums + 4 * half;
      const U32 a = U32(pack_signed(four[0], four[1])), b = U32(pack_signed(four[2], four[3]));
      halfway[2 * half] = I16(even_lanes(a, b)), halfway[2 * half + 1] = I16(odd_lanes(a, b));
    }
  }

  OFPIPE_INLINE static void second_pass(const I16 (&halfway)[kHalfway], I16 (&v)[8]) {
    I32 upper[8], lower[8];
    transform_half<0>(halfway[0], halfway[1], upper);
    transform_half<0>(halfway[2], halfway[3], lower);
    for (int x = 0; x < 8; ++x) v[x] = to_samples(U32(upper[x]), U32(lower[x]));
  }
};

// Whether a block has nothing past the lowest four by four frequencies, and nothing past the first.
OFPIPE_INLINE void classify(const int16_t* coefficients, bool& is_sparse, bool& is_flat) {
  static constexpr int16_t kRightHalf[] = {0, 0, 0, 0, -1, -1, -1, -1};
  U8 upper = load<U8>(coefficients) & U8(~I16{-1}), lower = load<U8>(coefficients + 32);
  for (int i = kShorts; i < 32; i += kShorts) {
    upper |= load<U8>(coefficients + i), lower |= load<U8>(coefficients + 32 + i);
  }
  is_sparse = is_zero((upper & load_repeated(kRightHalf)) | lower), is_flat = is_zero(upper);
}

OFPIPE_INLINE void fill_flat(const Block block) {
  const int dc = static_cast<int16_t>(block.coefficients[0] * block.quantizer[0]);
  const int sample = ((dc + 4) >> 3) + 128;
  const uint64_t row = 0x0101010101010101u * (sample < 0 ? 0 : sample > 255 ? 255 : sample);
  block.coefficients[0] = 0;
  for (int y = 0; y < 8; ++y) store(block.out + y * block.stride, row);
}

constexpr int kRoom = 64;  // for blocks that are sorted at once

// Those that have a bit in `chosen`. Each pass has a loop of its own, since the processor overlaps
// short chains of work better than long ones.
template <class Kind>
OFPIPE_INLINE void invert_some(const Block* list, uint64_t chosen) {
  I16 halfway[kRoom / kParts][Kind::kHalfway];
  const Block* taken[kRoom / kParts][kParts];
  int count = 0;
  for (; chosen; ++count) {
    Block blocks[kParts];  // the last one fills the parts that are left over
    const uint64_t last = uint64_t{1} << (63 - __builtin_clzll(chosen));
    for (int part = 0; part < kParts; ++part, chosen &= chosen - 1) {
      taken[count][part] = list + __builtin_ctzll(chosen | last);
      blocks[part] = *taken[count][part];
    }
    Kind::first_pass(blocks, halfway[count]);
  }
  for (int i = 0; i < count; ++i) {
    I16 v[8];
    U8 rows[4];
    Kind::second_pass(halfway[i], v);
    to_rows(v, rows);
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) {
      const Block block = *taken[i][part];
#pragma GCC unroll 8
      for (int y = 0; y < 8; ++y) {
        store_piece<8>(block.out + y * block.stride, rows[y % 4], 2 * part + y / 4);
      }
    }
  }
}

}  // namespace

// Blocks are sorted first, since a branch on each one's kind would often be mispredicted.
[[gnu::flatten]] void inverse_dct(const BlockRun* runs, int count) {
  int done = 0;  // of the first run that is left
  for (const BlockRun* const end = runs + count; runs < end;) {
    Block list[kRoom];
    uint64_t sparse = 0, flat = 0;
    int size = 0;
    while (runs < end && size < kRoom) {
      const BlockRun run = *runs;
      const int stop = run.count - done < kRoom - size ? run.count : done + kRoom - size;
      for (; done < stop; ++done, ++size) {
        int16_t* const coefficients = run.coefficients + done * run.coefficient_step;
        list[size] = {coefficients, run.quantizer, run.out + done * run.out_step, run.out_stride};
        bool is_sparse, is_flat;
        classify(coefficients, is_sparse, is_flat);
        sparse |= uint64_t{is_sparse} << size, flat |= uint64_t{is_flat} << size;
      }
      if (done == run.count) ++runs, done = 0;
    }
    const uint64_t listed = size ? ~uint64_t{0} >> (kRoom - size) : 0;
    invert_some<Dense>(list, listed & ~sparse);
    invert_some<Sparse>(list, sparse & ~flat);
    for (flat &= sparse; flat; flat &= flat - 1) fill_flat(list[__builtin_ctzll(flat)]);
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
