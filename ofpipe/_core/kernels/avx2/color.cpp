#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
namespace {

inline __m256i add(__m256i a, __m256i b) { return _mm256_add_epi16(a, b); }

inline __m256i add(__m256i a, int16_t b) { return add(a, _mm256_set1_epi16(b)); }

inline __m256i triple(__m256i a) { return add(add(a, a), a); }

// 32 output samples from the 16-bit sums of the even and the odd ones.
template <int kShift>
inline void store_alternating(uint8_t* out, __m256i even, __m256i odd) {
  const __m256i high = _mm256_slli_epi16(_mm256_srli_epi16(odd, kShift), 8);
  store32(out, _mm256_or_si256(_mm256_srli_epi16(even, kShift), high));
}

struct Rgb {
  __m256i red, green, blue;
};

// Chroma comes centred. The two rounding factors give libjpeg's result for all 256 inputs.
inline Rgb convert(__m256i luma, __m256i cb, __m256i cr) {
  const __m256i red = add(cr, _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13173)));
  const __m256i blue = add(cb, _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(25297)));
  const auto green_half = [](__m256i pairs) {
    const __m256i sums = _mm256_madd_epi16(pairs, factor_pair(-22554, 65536 - 46802));
    return _mm256_srai_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(32768)), 16);
  };
  const __m256i green = _mm256_packs_epi32(green_half(_mm256_unpacklo_epi16(cb, cr)),
                                           green_half(_mm256_unpackhi_epi16(cb, cr)));
  return {add(luma, red), add(luma, _mm256_sub_epi16(green, cr)), add(luma, blue)};
}

}  // namespace

void upsample_wide(const uint8_t* near, int count, uint8_t* out) {
  for (int i = 0; i < count; i += 16) {
    const __m256i centre = triple(load_widened(near + i));
    store_alternating<2>(out + 2 * i, add(add(centre, load_widened(near + i - 1)), 1),
                         add(add(centre, load_widened(near + i + 1)), 2));
  }
}

void upsample_high(const uint8_t* near, const uint8_t* far, int rounding, int count, uint8_t* out) {
  for (int i = 0; i < count; i += 16) {
    const __m256i sums = add(triple(load_widened(near + i)), load_widened(far + i));
    const __m256i samples = _mm256_srli_epi16(add(sums, static_cast<int16_t>(rounding)), 2);
    store16(out + i, _mm_packus_epi16(low_half(samples), high_half(samples)));
  }
}

// Each output weighs two neighbouring bytes of both rows. A 16-bit lane makes four outputs.
void upsample_both(const uint8_t* near, const uint8_t* far, int count, uint8_t* out) {
  const auto weigh = [=](int at, int left, int right) {
    const auto weights = static_cast<int16_t>(left + 256 * right);
    return add(_mm256_maddubs_epi16(load32(near + at),
                                    _mm256_set1_epi16(static_cast<int16_t>(3 * weights))),
               _mm256_maddubs_epi16(load32(far + at), _mm256_set1_epi16(weights)));
  };
  const auto around = [=](int at) {
    const __m256i even = _mm256_mulhrs_epi16(weigh(at - 1, 1, 3), _mm256_set1_epi16(1 << 11));
    const __m256i odd = _mm256_slli_epi16(add(weigh(at, 3, 1), 7), 4);
    return _mm256_or_si256(even, _mm256_and_si256(odd, _mm256_set1_epi16(-256)));
  };
  for (int i = 0; i < count; i += 32) {
    const __m256i first = around(i), second = around(i + 1);
    const __m256i a = _mm256_unpacklo_epi16(first, second),
                  b = _mm256_unpackhi_epi16(first, second);
    store32(out + 2 * i, _mm256_permute2x128_si256(a, b, 0x20));
    store32(out + 2 * i + 32, _mm256_permute2x128_si256(a, b, 0x31));
  }
}

void ycbcr_to_rgb(const uint8_t* const* ycbcr, int count, uint8_t* const* rgb) {
  const uint8_t *luma = ycbcr[0], *blue_chroma = ycbcr[1], *red_chroma = ycbcr[2];
  uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  const __m256i zero = _mm256_setzero_si256();
  for (int i = 0; i < count; i += 32) {
    const __m256i y = load32(luma + i), cb = load32(blue_chroma + i), cr = load32(red_chroma + i);
    const Rgb low =
        convert(_mm256_unpacklo_epi8(y, zero), add(_mm256_unpacklo_epi8(cb, zero), -128),
                add(_mm256_unpacklo_epi8(cr, zero), -128));
    const Rgb high =
        convert(_mm256_unpackhi_epi8(y, zero), add(_mm256_unpackhi_epi8(cb, zero), -128),
                add(_mm256_unpackhi_epi8(cr, zero), -128));
    store32(red + i, _mm256_packus_epi16(low.red, high.red));
    store32(green + i, _mm256_packus_epi16(low.green, high.green));
    store32(blue + i, _mm256_packus_epi16(low.blue, high.blue));
  }
}

}  // namespace ofpipe::avx2
