// Each 32-bit lane is one output pixel.
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

using sampling::kBits;
using sampling::kOne;

// Of fractions in the low halves of the lanes; the first is below one.
inline I32 product(I32 a, I32 b) { return I32(multiply_rounded(I16(a + a), I16(b))); }

// The low halves of both, as the two factors of `dot`.
inline I16 paired(I32 first, I32 second) { return low_shorts(U32(first), U32(second)); }

inline I16 even_bytes(I16 bytes) { return bytes & 255; }
inline I16 odd_bytes(I16 bytes) { return I16(U16(bytes) >> 8); }

// Calls `find(i, places)` for each vector of pixels from i on, and later `fetch(places)`, which
// gives four reds, four greens and four blues a part. The last vector may overlap the one before.
template <class Places, class Find, class Fetch>
inline void in_groups(int count, uint8_t* const* rgb, Find find, Fetch fetch) {
  constexpr int kRun = 128;  // pixels whose places are found before any is fetched
  uint8_t* const out[3] = {rgb[0], rgb[1], rgb[2]};
  const auto start_of = [=](int next) { return next + kInts <= count ? next : count - kInts; };
  for (int first = 0; first < count; first += kRun) {
    Places places[kRun / kInts];
    const int groups = count - first < kRun ? (count - first + kInts - 1) / kInts : kRun / kInts;
    for (int g = 0; g < groups; ++g) find(start_of(first + kInts * g), places[g]);
    for (int g = 0; g < groups; ++g) {
      const U8 bytes = join_quarters(fetch(places[g]));
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c)
        store_piece<kInts>(out[c] + start_of(first + kInts * g), bytes, c);
    }
  }
}

struct Places {
  uint32_t pixels[kInts];  // above and to the left
  I32 x, y;                // the fractions past them
};

// `sum(places, sums)` gives each channel with kShift bits of fraction.
template <int kShift, class Sum>
inline void interpolate(PackedImage image, Line line, int count, uint8_t* const* rgb, Sum sum) {
  const auto find = [&](int i, Places& places) {
    const auto fixed = [steps = to_floats(counting_from(i))](float start, float step, int length) {
      const F32 least = all<F32>(PackedImage::kMargin - 0.5f),
                at = max(start + steps * step, least);
      return truncated(min(at, least + static_cast<float>(length)) * float{kOne} + 0.5f);
    };
    const I32 x = fixed(line.x, line.step_x, image.width);
    const I32 y = fixed(line.y, line.step_y, image.height);
    store(places.pixels, add_dot(x >> kBits, I16(y >> kBits), factor_pair(image.stride, 0)));
    places.x = x & (kOne - 1), places.y = y & (kOne - 1);
  };
  in_groups<Places>(count, rgb, find, [&](const Places& places) {
    I32 sums[3];
    sum(places, sums);
    for (I32& channel : sums) channel >>= kShift;
    return pack_bytes(sums[0], sums[1], sums[2], sums[2]);
  });
}

// Of taps 0 and 2, and of taps 1 and 3.
struct CubicWeights {
  I16 even, odd;

  explicit CubicWeights(I32 fraction) {
    const I32 rest = kOne - fraction, both = product(fraction, rest);
    const I32 last = product(fraction, both), first = last - both;
    even = paired(first, fraction + last), odd = paired(rest - first, -last);
  }
};

}  // namespace

void pack_pixels(const uint8_t* const* rgb, int count, uint32_t* out) {
  const uint8_t *reds = rgb[0], *greens = rgb[1], *blues = rgb[2];
  for (int i = 0; i < count; i += kBytes) {
    const auto dealt = [=](const uint8_t* in) { return deal_quarters(load<U8>(in + i)); };
    const U8 red = dealt(reds), green = dealt(greens), blue = dealt(blues);
    const auto store_pixels = [&](int at, U8 red_green, I16 wide_blue) {
      store(out + at, zip_low(I16(red_green), wide_blue));
      store(out + at + kInts, zip_high(I16(red_green), wide_blue));
    };
    store_pixels(i, zip_low(red, green), widen_low(blue));
    store_pixels(i + 2 * kInts, zip_high(red, green), widen_high(blue));
  }
}

[[gnu::flatten]] void warp_nearest(PackedImage image, FixedLine line, uint32_t fill, int count,
                                   uint8_t* const* rgb) {
  if (count < kInts) return narrower::warp_nearest(image, line, fill, count, rgb);
  struct Nearest {
    uint32_t pixels[kInts];
    U32 is_inside;
  };
  const auto find = [&](int i, Nearest& places) {
    const auto whole = [=](uint32_t start, uint32_t step) {
      return I32((start + i * step + U32(counting_from(0)) * step) >> 16);
    };
    const I32 x = whole(line.x, line.step_x), y = whole(line.y, line.step_y);
    places.is_inside = U32((x < image.width) & (y < image.height));
    store(places.pixels, U32(add_dot(x, I16(y), factor_pair(image.stride, 0))) & places.is_inside);
  };
  const uint32_t* const origin = image.pixels + PackedImage::kMargin * (image.stride + 1);
  in_groups<Nearest>(count, rgb, find, [&](const Nearest& places) {
    const U32 pixels = load_lanes<U32>([&](int lane) { return origin + places.pixels[lane]; });
    return transpose_bytes(U8(((pixels ^ fill) & places.is_inside) ^ fill));
  });
}

[[gnu::flatten]] void warp_bilinear(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < kInts) return narrower::warp_bilinear(image, line, count, rgb);
  interpolate<kBits>(image, line, count, rgb, [&](const Places& places, I32(&sums)[3]) {
    const auto add_row = [&](const uint32_t* pixels, I16 weights) {
      // Two neighbours each of a part's first two lanes, or of its last two.
      const auto fetch = [&](int first) {
        return U32(load_lanes<U64>(
            [&](int i) { return pixels + places.pixels[i / 2 * 4 + i % 2 + first]; }));
      };
      const U32 a = fetch(0), b = fetch(2), left = even_lanes(a, b), right = odd_lanes(a, b);
      const I16 red_green = low_shorts(left, right);
      sums[0] = add_dot(sums[0], even_bytes(red_green), weights);
      sums[1] = add_dot(sums[1], odd_bytes(red_green), weights);
      sums[2] = add_dot(sums[2], high_shorts(left, right), weights);
    };
    const I32 both = product(places.x, places.y), right = places.x - both;
    sums[0] = sums[1] = sums[2] = I32{};
    add_row(image.pixels, paired(kOne - places.y - right, right));
    add_row(image.pixels + image.stride, paired(places.y - both, both));
  });
}

[[gnu::flatten]] void warp_bicubic(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < kInts) return narrower::warp_bicubic(image, line, count, rgb);
  interpolate<2 * kBits - 8>(image, line, count, rgb, [&](const Places& places, I32(&sums)[3]) {
    const CubicWeights across(places.x), down(places.y);
    const auto weigh_row = [&](int row, I32(&channels)[3]) {
      const uint32_t* const pixels = image.pixels + (row - 1) * image.stride;
      const auto fetch = [&](int lane) {
        return I32(transpose_bytes(
            load_parts<U8>([&](int part) { return pixels + places.pixels[4 * part + lane] - 1; })));
      };
      const I32 a = fetch(0), b = fetch(1), c = fetch(2), d = fetch(3);
      const U64 ab = U64(zip_low(a, b)), cd = U64(zip_low(c, d));
      const U64 taps[3] = {zip_low(ab, cd), zip_high(ab, cd),
                           zip_low(U64(zip_high(a, b)), U64(zip_high(c, d)))};
      for (int i = 0; i < 3; ++i) {
        channels[i] = add_dot(dot(even_bytes(I16(taps[i])), across.even), odd_bytes(I16(taps[i])),
                              across.odd);
      }
    };
    const auto add_rows = [&](int row, I16 weights) {
      I32 upper[3], lower[3];
      weigh_row(row, upper), weigh_row(row + 2, lower);
      for (int i = 0; i < 3; ++i) {
        sums[i] = add_dot(sums[i], low_shorts(U32(upper[i]) >> 8, U32(lower[i]) >> 8), weights);
      }
    };
    sums[0] = sums[1] = sums[2] = all<I32>(kOne / 2);
    add_rows(0, down.even), add_rows(1, down.odd);
  });
}

}  // namespace ofpipe::OFPIPE_LEVEL
