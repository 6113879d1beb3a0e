#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
namespace {

// Two outputs at once, one in each half; 16 bytes hold four taps. kTaps is 0 where it is not a
// constant. Lanes past the last channel hold nothing of use, and the next pixel overwrites them.
template <int kTaps>
void sum_pixel_pairs(const PixelTaps taps, const uint8_t* in, float* out) {
  const int count = kTaps ? kTaps : taps.count;
  const ptrdiff_t channels = taps.channels;
  __m256i widen[4];
  for (int t = 0; t < 4; ++t) {
    const __m256i first = _mm256_set1_epi32(static_cast<int>(0x80808000u + t * channels));
    widen[t] = _mm256_add_epi32(first, _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3));
  }
  const float* weights = taps.weights;
  for (int i = 0; i < taps.outputs; i += 2, out += 2 * channels) {
    const uint8_t *const low = in + taps.starts[i], *const high = in + taps.starts[i + 1];
    __m256 sum = _mm256_setzero_ps();
    for (int done = 0; done < count; done += 4) {
      const __m256i bytes = load_halves(low + done * channels, high + done * channels);
      for (int t = 0; t < 4 && done + t < count; ++t, weights += 8) {
        const __m256 samples = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, widen[t]));
        const __m256 product = _mm256_mul_ps(samples, _mm256_loadu_ps(weights));
        sum = done + t ? _mm256_add_ps(sum, product) : product;
      }
    }
    _mm_storeu_ps(out, _mm256_castps256_ps128(sum));
    _mm_storeu_ps(out + channels, _mm256_extractf128_ps(sum, 1));
  }
}

// Packing works within halves, which leaves groups of four bytes out of order.
inline __m256i in_order(__m256i bytes) {
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

inline __m256i sum_fixed_point(const float* const* rows, const float* weights, int taps, int x) {
  __m256i sums[2] = {_mm256_set1_epi16(2), _mm256_set1_epi16(2)};
  for (int t = 0; t < taps; ++t) {
    const __m256i weight = _mm256_set1_epi16(static_cast<int16_t>(weights[t]));
    const auto shortened = [&](int at) {
      return _mm256_srai_epi32(_mm256_cvttps_epi32(_mm256_loadu_ps(rows[t] + x + at)), 4);
    };
    for (int half = 0; half < 2; ++half) {
      const __m256i values = _mm256_packs_epi32(shortened(16 * half), shortened(16 * half + 8));
      sums[half] = _mm256_add_epi16(sums[half], _mm256_mulhi_epi16(values, weight));
    }
  }
  return _mm256_packus_epi16(_mm256_srai_epi16(sums[0], 2), _mm256_srai_epi16(sums[1], 2));
}

inline __m256i sum_floats(const float* const* rows, const float* weights, int taps,
                          Rounding rounding, int x) {
  __m256 sums[4] = {};
  for (int t = 0; t < taps; ++t) {
    const __m256 weight = _mm256_set1_ps(weights[t]);
    for (int i = 0; i < 4; ++i) {
      sums[i] = _mm256_add_ps(sums[i], _mm256_mul_ps(_mm256_loadu_ps(rows[t] + x + 8 * i), weight));
    }
  }
  const auto rounded = [&](int i) {
    const __m256 scaled = _mm256_mul_ps(sums[i], _mm256_set1_ps(rounding.scale));
    return _mm256_cvtps_epi32(_mm256_add_ps(scaled, _mm256_set1_ps(rounding.bias)));
  };
  return _mm256_packus_epi16(_mm256_packs_epi32(rounded(0), rounded(1)),
                             _mm256_packs_epi32(rounded(2), rounded(3)));
}

}  // namespace

void sum_pixels(const PixelTaps& taps, const uint8_t* in, float* out) {
  if (taps.count == 2) return sum_pixel_pairs<2>(taps, in, out);
  if (taps.count == 3) return sum_pixel_pairs<3>(taps, in, out);
  if (taps.count == 4) return sum_pixel_pairs<4>(taps, in, out);
  sum_pixel_pairs<0>(taps, in, out);
}

void sum_rows(const float* const* rows, const float* weights, int taps, Rounding rounding,
              int count, uint8_t* out) {
  for (int x = 0; x < count; x += 32) {
    store32(out + x, in_order(rounding.fixed_point ? sum_fixed_point(rows, weights, taps, x)
                                                   : sum_floats(rows, weights, taps, rounding, x)));
  }
}

}  // namespace ofpipe::avx2
