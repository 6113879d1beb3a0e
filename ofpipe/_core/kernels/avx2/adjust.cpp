#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
namespace {

inline __m256i bytes_of(int value) { return _mm256_set1_epi8(static_cast<char>(value)); }

inline __m256i words_of(int value) { return _mm256_set1_epi16(static_cast<int16_t>(value)); }

// Byte `quarter` of each 32-bit lane, and the way back. Neither crosses lanes.
inline __m256 floats_of(__m256i bytes, int quarter) {
  const __m256i lanes = _mm256_setr_epi32(0, 4, 8, 12, 0, 4, 8, 12);
  const __m256i order = _mm256_add_epi32(lanes, _mm256_set1_epi32(0x80808000 + quarter));
  return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, order));
}

inline __m256i clipped_bytes(const __m256i (&quarters)[4]) {
  const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(quarters[0], quarters[1]),
                                            _mm256_packs_epi32(quarters[2], quarters[3]));
  const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
}

inline __m256i floor_of_255_times(__m256 share) {
  const __m256i rounded = _mm256_cvttps_epi32(share * 255);
  const __m256 rest = share * 256 - _mm256_cvtepi32_ps(rounded);
  return _mm256_add_epi32(rounded, _mm256_castps_si256(_mm256_cmp_ps(rest, share, _CMP_LT_OQ)));
}

struct Hsv {
  __m256i hue, saturation, value;
};

inline Hsv to_hsv(__m256i red, __m256i green, __m256i blue) {
  const __m256i upper = _mm256_max_epu8(red, green), lower = _mm256_min_epu8(red, green);
  const __m256i high = _mm256_max_epu8(upper, blue), low = _mm256_min_epu8(lower, blue);
  const __m256i middle = _mm256_max_epu8(lower, _mm256_min_epu8(upper, blue));
  const __m256i by_red = _mm256_cmpeq_epi8(red, high), by_green = _mm256_cmpeq_epi8(green, high);
  const auto by_highest = [&](__m256i if_red, __m256i if_green, __m256i if_blue) {
    return _mm256_blendv_epi8(_mm256_blendv_epi8(if_blue, if_green, by_green), if_red, by_red);
  };
  const __m256i is_ahead = _mm256_cmpeq_epi8(by_highest(green, blue, red), middle);
  // One more than the secondary colour that the way starts from.
  const __m256i start = _mm256_add_epi8(by_highest(bytes_of(0), bytes_of(2), bytes_of(4)),
                                        _mm256_and_si256(is_ahead, bytes_of(2)));
  const __m256i range = _mm256_sub_epi8(high, low), fall = _mm256_sub_epi8(high, middle);
  const __m256i safe_range = _mm256_max_epu8(range, bytes_of(1));
  const __m256i safe_high = _mm256_max_epu8(high, bytes_of(1));
  const __m256i signs = _mm256_and_si256(is_ahead, bytes_of(0x80));
  __m256i hues[4], saturations[4];
  for (int i = 0; i < 4; ++i) {
    const __m256 sign = _mm256_and_ps(_mm256_castsi256_ps(_mm256_slli_epi32(signs, 24 - 8 * i)),
                                      _mm256_set1_ps(-0.f));
    const __m256 way = _mm256_xor_ps(floats_of(fall, i) / floats_of(safe_range, i), sign);
    const __m256 turn = (floats_of(start, i) - 1 + way) / 6;
    const __m256 is_negative = _mm256_cmp_ps(turn, _mm256_setzero_ps(), _CMP_LT_OQ);
    hues[i] = floor_of_255_times(turn + _mm256_and_ps(is_negative, _mm256_set1_ps(1)));
    saturations[i] = floor_of_255_times(floats_of(range, i) / floats_of(safe_high, i));
  }
  return {clipped_bytes(hues), clipped_bytes(saturations), high};
}

// For 16 pixels in 16-bit lanes: the sector of the hue, and how far below the value the least and
// the middle channel lie.
struct Losses {
  __m256i sector, least, between;
};

inline Losses losses_of(__m256i hue, __m256i saturation, __m256i value) {
  const __m256i sector = _mm256_mulhi_epu16(hue, words_of(1543));  // 2 * hue / 85
  const __m256i rest =
      _mm256_sub_epi16(_mm256_add_epi16(hue, hue), _mm256_mullo_epi16(sector, words_of(85)));
  const __m256i is_odd = _mm256_srai_epi16(_mm256_slli_epi16(sector, 15), 15);
  const __m256i share = _mm256_blendv_epi8(_mm256_sub_epi16(words_of(85), rest), rest, is_odd);
  const __m256i product = _mm256_mullo_epi16(saturation, value), zero = _mm256_setzero_si256();
  const auto loss = [](__m256i products, __m256i shares) {
    const __m256 whole = _mm256_cvtepi32_ps(products) * _mm256_cvtepi32_ps(shares);
    return _mm256_cvttps_epi32(whole * (1.f / (255 * 85)) + 0.5f);
  };
  const __m256i between = _mm256_packs_epi32(
      loss(_mm256_unpacklo_epi16(product, zero), _mm256_unpacklo_epi16(share, zero)),
      loss(_mm256_unpackhi_epi16(product, zero), _mm256_unpackhi_epi16(share, zero)));
  // product / 255, rounded
  return {sector, _mm256_mulhi_epu16(_mm256_add_epi16(product, words_of(128)), words_of(257)),
          between};
}

}  // namespace

// A shuffle looks up 16 entries, and gives 0 for an index with its top bit set. Each step down by
// 16 sets that bit for more samples, so the XOR of differences between the rows ends at their own.
void look_up(const uint8_t* table, size_t count, uint8_t* samples) {
  __m256i differences[16];
  for (int i = 0; i < 16; ++i) {
    const __m128i before = i % 8 ? load16(table + 16 * (i - 1)) : _mm_setzero_si128();
    differences[i] = _mm256_broadcastsi128_si256(_mm_xor_si128(load16(table + 16 * i), before));
  }
  size_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const __m256i in = load32(samples + i);
    __m256i index = _mm256_and_si256(in, bytes_of(0x7F));
    __m256i dark = _mm256_shuffle_epi8(differences[0], index);
    __m256i bright = _mm256_shuffle_epi8(differences[8], index);
    for (int row = 1; row < 8; ++row) {
      index = _mm256_subs_epi8(index, bytes_of(16));
      dark = _mm256_xor_si256(dark, _mm256_shuffle_epi8(differences[row], index));
      bright = _mm256_xor_si256(bright, _mm256_shuffle_epi8(differences[8 + row], index));
    }
    store32(samples + i, _mm256_blendv_epi8(dark, bright, in));
  }
  portable::look_up(table, count - i, samples + i);
}

// The weights sum to 65536, so the luma is green plus a weighted sum of two differences.
uint64_t luma(const uint8_t* const* rgb, size_t count, uint8_t* out) {
  const uint8_t *reds = rgb[0], *greens = rgb[1], *blues = rgb[2];
  const __m256i zero = _mm256_setzero_si256();
  const auto offset = [](__m256i differences) {
    const __m256i sums = _mm256_madd_epi16(differences, factor_pair(19595, 7471));
    return _mm256_srai_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(0x8000)), 16);
  };
  const auto offsets = [&](__m256i red_green, __m256i blue_green) {
    const __m256i red = _mm256_maddubs_epi16(red_green, words_of(0xFF01));
    const __m256i blue = _mm256_maddubs_epi16(blue_green, words_of(0xFF01));
    return _mm256_and_si256(_mm256_packs_epi32(offset(_mm256_unpacklo_epi16(red, blue)),
                                               offset(_mm256_unpackhi_epi16(red, blue))),
                            words_of(255));
  };
  __m256i sums = zero;
  size_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const __m256i red = load32(reds + i), green = load32(greens + i), blue = load32(blues + i);
    const __m256i low =
        offsets(_mm256_unpacklo_epi8(red, green), _mm256_unpacklo_epi8(blue, green));
    const __m256i high =
        offsets(_mm256_unpackhi_epi8(red, green), _mm256_unpackhi_epi8(blue, green));
    const __m256i gray = _mm256_add_epi8(green, _mm256_packus_epi16(low, high));
    store32(out + i, gray);
    sums = _mm256_add_epi64(sums, _mm256_sad_epu8(gray, zero));
  }
  const uint8_t* const rest[3] = {reds + i, greens + i, blues + i};
  return sums[0] + sums[1] + sums[2] + sums[3] + portable::luma(rest, count - i, out + i);
}

void enhance(const uint8_t* base, float factor, size_t count, uint8_t* samples) {
  size_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const __m256i from = load32(base + i), to = load32(samples + i);
    __m256i values[4];
    for (int j = 0; j < 4; ++j) {
      const __m256 start = floats_of(from, j);
      values[j] = _mm256_cvttps_epi32(start + factor * (floats_of(to, j) - start));
    }
    store32(samples + i, clipped_bytes(values));
  }
  portable::enhance(base + i, factor, count - i, samples + i);
}

void shift_hue(int shift, size_t count, uint8_t* const* rgb) {
  uint8_t* const planes[3] = {rgb[0], rgb[1], rgb[2]};
  const size_t whole = count / 32 * 32;
  // Two short loops overlap their long chains of latencies better than one.
  constexpr size_t kRun = 2048;
  for (size_t start = 0; start < whole; start += kRun) {
    const size_t end = start + kRun < whole ? start + kRun : whole;
    for (size_t i = start; i < end; i += 32) {
      const Hsv hsv = to_hsv(load32(planes[0] + i), load32(planes[1] + i), load32(planes[2] + i));
      store32(planes[0] + i, _mm256_add_epi8(hsv.hue, bytes_of(shift)));
      store32(planes[1] + i, hsv.saturation), store32(planes[2] + i, hsv.value);
    }
    for (size_t i = start; i < end; i += 32) {
      const __m256i hue = load32(planes[0] + i), saturation = load32(planes[1] + i);
      const __m256i value = load32(planes[2] + i), zero = _mm256_setzero_si256();
      const Losses low =
          losses_of(_mm256_unpacklo_epi8(hue, zero), _mm256_unpacklo_epi8(saturation, zero),
                    _mm256_unpacklo_epi8(value, zero));
      const Losses high =
          losses_of(_mm256_unpackhi_epi8(hue, zero), _mm256_unpackhi_epi8(saturation, zero),
                    _mm256_unpackhi_epi8(value, zero));
      const __m256i sector = _mm256_packus_epi16(low.sector, high.sector);
      const __m256i least = _mm256_packus_epi16(low.least, high.least);
      const __m256i between = _mm256_packus_epi16(low.between, high.between);
      // A byte for each sector, the first lowest: where a channel is the least, and the middle one.
      constexpr int64_t kLeast[3] = {0x000000FFFF0000, 0x00FFFF00000000, 0xFF00000000FFFF};
      constexpr int64_t kBetween[3] = {0x0000FF0000FF00, 0xFF0000FF0000FF, 0x00FF0000FF0000};
      const auto where = [&](int64_t sectors, __m256i loss) {
        return _mm256_and_si256(_mm256_shuffle_epi8(_mm256_set1_epi64x(sectors), sector), loss);
      };
      for (int c = 0; c < 3; ++c) {
        const __m256i loss = _mm256_or_si256(where(kLeast[c], least), where(kBetween[c], between));
        store32(planes[c] + i, _mm256_sub_epi8(value, loss));
      }
    }
  }
  uint8_t* const rest[3] = {planes[0] + whole, planes[1] + whole, planes[2] + whole};
  portable::shift_hue(shift, count - whole, rest);
}

}  // namespace ofpipe::avx2
