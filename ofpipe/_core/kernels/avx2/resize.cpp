#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"
#include "pixels/filter.h"

namespace ofpipe::avx2 {
namespace {

inline __m256i add_products(__m256i sums, __m256i samples, __m256i weights) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(samples, weights));
}

// Eight rounded sums per plane become eight bytes per plane.
template <int kPlanes>
inline void store_group(const __m256i (&sums)[kPlanes], __m256i shift, uint8_t* const* out,
                        int at) {
  const auto shifted = [&](int plane) { return _mm256_srav_epi32(sums[plane % kPlanes], shift); };
  const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(shifted(0), shifted(1)),
                                            _mm256_packs_epi32(shifted(2), shifted(2)));
  const __m128i first_two = _mm_unpacklo_epi32(low_half(bytes), high_half(bytes));
  store8(out[0] + at, first_two);
  if constexpr (kPlanes == 3) {
    store8(out[1] + at, _mm_unpackhi_epi64(first_two, first_two));
    store8(out[2] + at, _mm_unpackhi_epi32(low_half(bytes), high_half(bytes)));
  }
}

// Few taps: eight outputs at once, two taps a step. kPairs is 0 where it is not a constant.
template <int kPlanes, int kPairs>
void resize_by_shuffles(const Filter filter, const uint8_t* const* rows, uint8_t* const* targets) {
  const uint8_t* in[kPlanes];
  uint8_t* out[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane)
    in[plane] = rows[plane], out[plane] = targets[plane];
  const __m256i shift = _mm256_set1_epi32(filter.shift);
  const __m256i half = _mm256_set1_epi32(1 << (filter.shift - 1));
  const int pairs = kPairs ? kPairs : (filter.max_taps + 1) / 2;
  const int16_t* pair_weights = filter.pair_weights;
  for (int i = 0; i < filter.outputs; i += Filter::kGroup) {
    const __m256i shuffle = load32(filter.quad_shuffle + 4 * i);
    const ptrdiff_t low = filter.quad_first[i >> 2], high = filter.quad_first[(i >> 2) + 1];
    __m256i sums[kPlanes];
    for (__m256i& sum : sums) sum = half;
    for (int pair = 0; pair < pairs; ++pair, pair_weights += 2 * Filter::kGroup) {
      const __m256i weights = load32(pair_weights);
      for (int plane = 0; plane < kPlanes; ++plane) {
        const __m256i bytes = load_halves(in[plane] + low + 2 * pair, in[plane] + high + 2 * pair);
        sums[plane] = add_products(sums[plane], _mm256_shuffle_epi8(bytes, shuffle), weights);
      }
    }
    store_group<kPlanes>(sums, shift, out, i);
  }
}

// Lane j of the result is the sum of all lanes of v[j].
inline __m256i sum_each(const __m256i (&v)[8]) {
  const __m256i a = _mm256_hadd_epi32(_mm256_hadd_epi32(v[0], v[1]), _mm256_hadd_epi32(v[2], v[3]));
  const __m256i b = _mm256_hadd_epi32(_mm256_hadd_epi32(v[4], v[5]), _mm256_hadd_epi32(v[6], v[7]));
  return _mm256_add_epi32(_mm256_permute2x128_si256(a, b, 0x21), _mm256_blend_epi32(a, b, 0xF0));
}

// Many taps: sixteen taps of one output at once.
template <int kPlanes>
void resize_by_dot_products(const Filter filter, const uint8_t* const* in, uint8_t* const* out) {
  const __m256i shift = _mm256_set1_epi32(filter.shift);
  const __m256i half = _mm256_set1_epi32(1 << (filter.shift - 1));
  for (int i = 0; i < filter.outputs; i += Filter::kGroup) {
    const int16_t* const weights = filter.weights + static_cast<ptrdiff_t>(i) * filter.row_size;
    __m256i sums[kPlanes];
    for (int plane = 0; plane < kPlanes; ++plane) {
      __m256i partial[Filter::kGroup] = {};
      for (int t = 0; t < filter.row_size; t += 16) {
        for (int j = 0; j < Filter::kGroup; ++j) {
          partial[j] = add_products(partial[j], load_widened(in[plane] + filter.first[i + j] + t),
                                    load32(weights + j * filter.row_size + t));
        }
      }
      sums[plane] = _mm256_add_epi32(sum_each(partial), half);
    }
    store_group<kPlanes>(sums, shift, out, i);
  }
}

template <int kPlanes>
void resize_planes(const Filter& filter, const uint8_t* const* in, uint8_t* const* out) {
  if (!filter.pair_weights) return resize_by_dot_products<kPlanes>(filter, in, out);
  if (filter.max_taps <= 2) return resize_by_shuffles<kPlanes, 1>(filter, in, out);
  if (filter.max_taps <= 4) return resize_by_shuffles<kPlanes, 2>(filter, in, out);
  resize_by_shuffles<kPlanes, 0>(filter, in, out);
}

}  // namespace

void resize_row(const Filter& filter, const uint8_t* const* in, int planes, uint8_t* const* out) {
  planes == 3 ? resize_planes<3>(filter, in, out) : resize_planes<1>(filter, in, out);
}

void blend_rows(const uint8_t* const* rows, const int16_t* weights, int taps, int shift, int count,
                uint8_t* out) {
  const __m256i zero = _mm256_setzero_si256(), by = _mm256_set1_epi32(shift);
  const __m256i half = _mm256_set1_epi32(1 << (shift - 1));
  for (int x = 0; x < count; x += 32) {
    __m256i sums[4] = {half, half, half, half};
    for (int t = 0; t < taps; t += 2) {
      const __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + t));
      const __m256i upper = load32(rows[t] + x), lower = load32(rows[t + 1] + x);
      const __m256i left = _mm256_unpacklo_epi8(upper, lower);
      const __m256i right = _mm256_unpackhi_epi8(upper, lower);
      sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(left, zero), pair);
      sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(left, zero), pair);
      sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(right, zero), pair);
      sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(right, zero), pair);
    }
    for (__m256i& sum : sums) sum = _mm256_srav_epi32(sum, by);
    store32(out + x, _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                         _mm256_packs_epi32(sums[2], sums[3])));
  }
}

}  // namespace ofpipe::avx2
