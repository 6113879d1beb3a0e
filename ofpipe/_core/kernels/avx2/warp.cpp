// Each 32-bit lane is one output pixel. Pixels are fetched with plain loads, because a gather is
// slower on AMD's processors, and on Intel's with current microcode.
#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
namespace {

constexpr int kBits = Line::kFractionBits, kOne = 1 << kBits;
constexpr int kRun = 128;  // pixels whose places are found before any is fetched

inline __m256i lanes_of(int value) { return _mm256_set1_epi32(value); }

inline __m256i add(__m256i a, __m256i b) { return _mm256_add_epi32(a, b); }

inline __m256i sub(__m256i a, __m256i b) { return _mm256_sub_epi32(a, b); }

inline __m256i counting_from(int first) {
  return add(lanes_of(first), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// Of fractions in the low halves of the lanes; the first is below one.
inline __m256i product(__m256i a, __m256i b) { return _mm256_mulhrs_epi16(add(a, a), b); }

// The low halves of both, as the two factors of _mm256_madd_epi16.
inline __m256i paired(__m256i first, __m256i second) {
  return _mm256_blend_epi16(first, _mm256_slli_epi32(second, 16), 0xAA);
}

inline __m256i even_bytes(__m256i bytes) { return _mm256_and_si256(bytes, lanes_of(0x00FF00FF)); }

inline __m256i odd_bytes(__m256i bytes) { return _mm256_srli_epi16(bytes, 8); }

// From four pixels in each half to four reds, four greens and four blues.
inline __m256i by_channel(__m256i pixels) {
  const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(order));
}

// Takes what by_channel gives.
inline void store_planes(__m256i bytes, uint8_t* const (&out)[3], int at) {
  const __m128i red_green = _mm_unpacklo_epi32(low_half(bytes), high_half(bytes));
  store8(out[0] + at, red_green);
  store8(out[1] + at, _mm_unpackhi_epi64(red_green, red_green));
  store8(out[2] + at, _mm_unpackhi_epi32(low_half(bytes), high_half(bytes)));
}

// Calls `find(i, places)` for each group of eight pixels from i on, and later `fetch(places)` for
// their bytes. The last group may overlap the one before.
template <class Places, class Find, class Fetch>
inline void in_groups(int count, uint8_t* const* rgb, Find find, Fetch fetch) {
  uint8_t* const out[3] = {rgb[0], rgb[1], rgb[2]};
  const auto start_of = [=](int next) { return next + 8 <= count ? next : count - 8; };
  for (int first = 0; first < count; first += kRun) {
    Places places[kRun / 8];
    const int groups = count - first < kRun ? (count - first + 7) / 8 : kRun / 8;
    for (int g = 0; g < groups; ++g) find(start_of(first + 8 * g), places[g]);
    for (int g = 0; g < groups; ++g) store_planes(fetch(places[g]), out, start_of(first + 8 * g));
  }
}

struct Places {
  alignas(32) uint32_t pixels[8];  // above and to the left
  __m256i x, y;                    // the fractions past them
};

// `sum(places, sums)` gives each channel with kShift bits of fraction.
template <int kShift, class Sum>
inline void interpolate(PackedImage image, Line line, int count, uint8_t* const* rgb, Sum sum) {
  const auto find = [&](int i, Places& places) {
    const auto fixed = [steps = _mm256_cvtepi32_ps(counting_from(i))](float start, float step,
                                                                      int length) {
      const __m256 least = _mm256_set1_ps(PackedImage::kMargin - 0.5f);
      const __m256 at = _mm256_max_ps(start + steps * step, least);
      return _mm256_cvttps_epi32(_mm256_min_ps(at, least + static_cast<float>(length)) * kOne +
                                 0.5f);
    };
    const __m256i x = fixed(line.x, line.step_x, image.width);
    const __m256i y = fixed(line.y, line.step_y, image.height);
    const __m256i rows = _mm256_madd_epi16(_mm256_srli_epi32(y, kBits), lanes_of(image.stride));
    store32(places.pixels, add(rows, _mm256_srli_epi32(x, kBits)));
    places.x = _mm256_and_si256(x, lanes_of(kOne - 1));
    places.y = _mm256_and_si256(y, lanes_of(kOne - 1));
  };
  in_groups<Places>(count, rgb, find, [&](const Places& places) {
    __m256i sums[3];
    sum(places, sums);
    for (__m256i& channel : sums) channel = _mm256_srai_epi32(channel, kShift);
    return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                               _mm256_packs_epi32(sums[2], sums[2]));
  });
}

// Of taps 0 and 2, and of taps 1 and 3.
struct CubicWeights {
  __m256i even, odd;

  explicit CubicWeights(__m256i fraction) {
    const __m256i rest = sub(lanes_of(kOne), fraction), both = product(fraction, rest);
    const __m256i last = product(fraction, both), first = sub(last, both);
    even = paired(first, add(fraction, last));
    odd = paired(sub(rest, first), sub(_mm256_setzero_si256(), last));
  }
};

}  // namespace

void pack_pixels(const uint8_t* const* rgb, int count, uint32_t* out) {
  const uint8_t *reds = rgb[0], *greens = rgb[1], *blues = rgb[2];
  const __m256i zero = _mm256_setzero_si256(), order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
  const auto dealt = [&](const uint8_t* in) {
    return _mm256_permutevar8x32_epi32(load32(in), order);
  };
  for (int i = 0; i < count; i += 32) {
    const __m256i red = dealt(reds + i), green = dealt(greens + i), blue = dealt(blues + i);
    const auto store = [&](int at, __m256i red_green, __m256i blue_zero) {
      store32(out + at, _mm256_unpacklo_epi16(red_green, blue_zero));
      store32(out + at + 8, _mm256_unpackhi_epi16(red_green, blue_zero));
    };
    store(i, _mm256_unpacklo_epi8(red, green), _mm256_unpacklo_epi8(blue, zero));
    store(i + 16, _mm256_unpackhi_epi8(red, green), _mm256_unpackhi_epi8(blue, zero));
  }
}

void warp_nearest(PackedImage image, FixedLine line, uint32_t fill, int count,
                  uint8_t* const* rgb) {
  if (count < 8) return portable::warp_nearest(image, line, fill, count, rgb);
  struct Nearest {
    alignas(32) uint32_t pixels[8];
    __m256i is_inside;
  };
  const auto find = [&](int i, Nearest& places) {
    const auto whole = [=](uint32_t start, uint32_t step) {
      const __m256i steps = _mm256_mullo_epi32(counting_from(0), lanes_of(step));
      return _mm256_srli_epi32(add(lanes_of(start + i * step), steps), 16);
    };
    const __m256i x = whole(line.x, line.step_x), y = whole(line.y, line.step_y);
    places.is_inside = _mm256_and_si256(_mm256_cmpgt_epi32(lanes_of(image.width), x),
                                        _mm256_cmpgt_epi32(lanes_of(image.height), y));
    const __m256i pixels = add(_mm256_madd_epi16(y, lanes_of(image.stride)), x);
    store32(places.pixels, _mm256_and_si256(pixels, places.is_inside));
  };
  const uint32_t* const origin = image.pixels + PackedImage::kMargin * (image.stride + 1);
  in_groups<Nearest>(count, rgb, find, [&](const Nearest& places) {
    const auto at = [&](int lane) { return lanes_of(origin[places.pixels[lane]]); };
    const auto two = [&](int lane) { return _mm256_blend_epi32(at(lane), at(lane + 1), 0xAA); };
    const auto four = [&](int lane) { return _mm256_blend_epi32(two(lane), two(lane + 2), 0xCC); };
    const __m256i pixels = _mm256_blend_epi32(four(0), four(4), 0xF0);
    return by_channel(_mm256_blendv_epi8(lanes_of(fill), pixels, places.is_inside));
  });
}

void warp_bilinear(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < 8) return portable::warp_bilinear(image, line, count, rgb);
  interpolate<kBits>(image, line, count, rgb, [&](const Places& places, __m256i(&sums)[3]) {
    const auto add_row = [&](const uint32_t* pixels, __m256i weights) {
      // Two neighbours each of lanes 0, 1, 4 and 5, or of the two lanes after those.
      const auto fetch = [&](int first) {
        const auto at = [&](int lane) {
          return _mm256_broadcastq_epi64(_mm_loadu_si64(pixels + places.pixels[first + lane]));
        };
        return _mm256_castsi256_ps(_mm256_blend_epi32(
            _mm256_blend_epi32(at(0), at(1), 0xCC), _mm256_blend_epi32(at(4), at(5), 0xCC), 0xF0));
      };
      const __m256 a = fetch(0), b = fetch(2);
      const __m256i left = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
      const __m256i right = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
      const __m256i red_green = paired(left, right);
      const __m256i blue = _mm256_blend_epi16(_mm256_srli_epi32(left, 16), right, 0xAA);
      sums[0] = add(sums[0], _mm256_madd_epi16(even_bytes(red_green), weights));
      sums[1] = add(sums[1], _mm256_madd_epi16(odd_bytes(red_green), weights));
      sums[2] = add(sums[2], _mm256_madd_epi16(blue, weights));
    };
    const __m256i both = product(places.x, places.y), right = sub(places.x, both);
    sums[0] = sums[1] = sums[2] = _mm256_setzero_si256();
    add_row(image.pixels, paired(sub(sub(lanes_of(kOne), places.y), right), right));
    add_row(image.pixels + image.stride, paired(sub(places.y, both), both));
  });
}

void warp_bicubic(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < 8) return portable::warp_bicubic(image, line, count, rgb);
  interpolate<2 * kBits - 8>(image, line, count, rgb, [&](const Places& places, __m256i(&sums)[3]) {
    const CubicWeights across(places.x), down(places.y);
    const auto weigh_row = [&](int row, __m256i(&channels)[3]) {
      const uint32_t* const pixels = image.pixels + (row - 1) * image.stride;
      const auto fetch = [&](int lane) {
        return by_channel(
            load_halves(pixels + places.pixels[lane] - 1, pixels + places.pixels[lane + 4] - 1));
      };
      const __m256i a = fetch(0), b = fetch(1), c = fetch(2), d = fetch(3);
      const __m256i ab = _mm256_unpacklo_epi32(a, b), cd = _mm256_unpacklo_epi32(c, d);
      const __m256i taps[3] = {
          _mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd),
          _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d))};
      for (int i = 0; i < 3; ++i) {
        channels[i] = add(_mm256_madd_epi16(even_bytes(taps[i]), across.even),
                          _mm256_madd_epi16(odd_bytes(taps[i]), across.odd));
      }
    };
    const auto add_rows = [&](int row, __m256i weights) {
      __m256i upper[3], lower[3];
      weigh_row(row, upper), weigh_row(row + 2, lower);
      for (int i = 0; i < 3; ++i) {
        const __m256i pairs = _mm256_blend_epi16(_mm256_srli_epi32(upper[i], 8),
                                                 _mm256_slli_epi32(lower[i], 8), 0xAA);
        sums[i] = add(sums[i], _mm256_madd_epi16(pairs, weights));
      }
    };
    sums[0] = sums[1] = sums[2] = lanes_of(kOne / 2);
    add_rows(0, down.even), add_rows(1, down.odd);
  });
}

}  // namespace ofpipe::avx2
