// Two blocks at a time, one in each 128-bit half: a register holds the same row of both.
#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"
#include "shared/dct_constants.h"

namespace ofpipe::avx2 {
namespace {

using namespace dct;

// Sixteen lanes in two registers: pairs of 16-bit inputs, or 32-bit sums.
struct Wide {
  __m256i low, high;
};

inline Wide operator+(Wide a, Wide b) {
  return {_mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high)};
}

inline Wide operator-(Wide a, Wide b) {
  return {_mm256_sub_epi32(a.low, b.low), _mm256_sub_epi32(a.high, b.high)};
}

inline Wide pair_up(__m256i a, __m256i b) {
  return {_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)};
}

inline Wide weigh(Wide pairs, Factors factors) {
  const __m256i both = _mm256_set1_epi32(factors.second * 65536 + (factors.first & 0xFFFF));
  return {_mm256_madd_epi16(pairs.low, both), _mm256_madd_epi16(pairs.high, both)};
}

template <int kShift>
inline __m256i narrow(Wide sums) {
  return _mm256_packs_epi32(_mm256_srai_epi32(sums.low, kShift),
                            _mm256_srai_epi32(sums.high, kShift));
}

template <int kShift>
[[gnu::always_inline]] inline void transform(__m256i (&v)[8]) {
  // Paired with 16, the rounding term comes out of the same multiplication.
  constexpr Factors kScaleAndRound = {1 << kPrecision, 1 << (kShift - 5)};
  const __m256i sixteen = _mm256_set1_epi16(16);
  const Wide sum = weigh(pair_up(_mm256_add_epi16(v[0], v[4]), sixteen), kScaleAndRound);
  const Wide difference = weigh(pair_up(_mm256_sub_epi16(v[0], v[4]), sixteen), kScaleAndRound);
  const Wide in26 = pair_up(v[2], v[6]), in71 = pair_up(v[7], v[1]), in53 = pair_up(v[5], v[3]);
  const Wide sums = pair_up(_mm256_add_epi16(v[3], v[7]), _mm256_add_epi16(v[1], v[5]));
  const Wide shared37 = weigh(sums, kShared37), shared15 = weigh(sums, kShared15);
  const auto butterfly = [&](int i, Wide even, Wide odd) {
    v[i] = narrow<kShift>(even + odd);
    v[7 - i] = narrow<kShift>(even - odd);
  };
  const Wide even0 = weigh(in26, kEven0);
  butterfly(0, sum + even0, weigh(in71, kOdd0) + shared15);
  butterfly(3, sum - even0, weigh(in71, kOdd3) + shared37);
  const Wide even1 = weigh(in26, kEven1);
  butterfly(1, difference + even1, weigh(in53, kOdd1) + shared37);
  butterfly(2, difference - even1, weigh(in53, kOdd2) + shared15);
}

// From columns of 16-bit values to bytes; rows[i] gets rows 2i and 2i + 1 of each block.
[[gnu::always_inline]] inline void to_rows(const __m256i (&columns)[8], __m256i (&rows)[4]) {
  for (int i = 0; i < 4; ++i) {
    const __m256i bytes = _mm256_packs_epi16(columns[2 * i], columns[2 * i + 1]);
    rows[i] = _mm256_xor_si256(bytes, _mm256_set1_epi8(-128));
  }
  for (int round = 0; round < 3; ++round) {
    const __m256i a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = _mm256_unpacklo_epi8(a, c), rows[1] = _mm256_unpackhi_epi8(a, c);
    rows[2] = _mm256_unpacklo_epi8(b, d), rows[3] = _mm256_unpackhi_epi8(b, d);
  }
}

inline void store_two_rows(uint8_t* out, ptrdiff_t stride, __m128i rows) {
  store8(out, rows);
  store8(out + stride, _mm_unpackhi_epi64(rows, rows));
}

}  // namespace

void inverse_dct(const BlockRun& run) {
  const BlockRun blocks = run;  // a copy, which the byte stores below cannot alias
  for (int first = 0; first < blocks.count; first += 2) {
    const int second = first + 1 < blocks.count ? first + 1 : first;
    const int16_t* const a = blocks.coefficients + first * blocks.coefficient_step;
    const int16_t* const b = blocks.coefficients + second * blocks.coefficient_step;
    __m256i v[8], rows[4];
    for (int y = 0; y < 8; ++y) {
      v[y] = _mm256_mullo_epi16(load_halves(a + 8 * y, b + 8 * y),
                                _mm256_broadcastsi128_si256(load16(blocks.quantizer + 8 * y)));
    }
    transform<kColumnShift>(v);
    transpose_words(v);
    transform<kRowShift>(v);
    to_rows(v, rows);
    for (int i = 0; i < 4; ++i) {
      uint8_t* const out = blocks.out + 2 * i * blocks.out_stride;
      store_two_rows(out + first * blocks.out_step, blocks.out_stride, low_half(rows[i]));
      store_two_rows(out + second * blocks.out_step, blocks.out_stride, high_half(rows[i]));
    }
  }
}

}  // namespace ofpipe::avx2
