// Each lane is one output pixel.
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// Calls `find(i, places)` for each vector of pixels from i on, and later `write(i, places)`. The
// last vector may overlap the one before.
template <class Places, class Find, class Write>
inline void in_groups(int count, Find find, Write write) {
  constexpr int kRun = 128;  // pixels whose places are found before any is fetched
  const auto start_of = [=](int next) { return next + kInts <= count ? next : count - kInts; };
  for (int first = 0; first < count; first += kRun) {
    Places places[kRun / kInts];
    const int groups = count - first < kRun ? (count - first + kInts - 1) / kInts : kRun / kInts;
    for (int g = 0; g < groups; ++g) find(start_of(first + kInts * g), places[g]);
    for (int g = 0; g < groups; ++g) write(start_of(first + kInts * g), places[g]);
  }
}

// From four reds, four greens and four blues a part.
inline void store_group(uint8_t* const (&rgb)[3], int i, U8 samples) {
  const U8 bytes = join_quarters(samples);
#pragma GCC unroll 3
  for (int c = 0; c < 3; ++c) store_piece<kInts>(rgb[c] + i, bytes, c);
}

// Of 1, 2 or 4 taps, the one that a fraction counts from.
template <int kTaps>
constexpr int kCentre = kTaps / 4;

// Those of sampling::curve, tap by tap.
template <int kTaps>
inline void find_weights(F32 fraction, F32 (&weights)[kTaps]) {
  const F32 rest = 1 - fraction;
  if constexpr (kTaps == 2) {
    weights[0] = rest, weights[1] = fraction;
  } else if constexpr (kTaps == 4) {
    const F32 both = fraction * rest, last = fraction * both;
    weights[0] = last - both, weights[1] = rest - weights[0];
    weights[2] = fraction + last, weights[3] = -last;
  }
}

// The pixels from `pixels + places[lane]` on.
template <int kTaps>
inline void fetch_taps(const uint32_t* pixels, const int32_t* places, U32 (&taps)[kTaps]) {
  if constexpr (kTaps == 1) {
    taps[0] = load_lanes<U32>([=](int lane) { return pixels + places[lane]; });
  } else if constexpr (kTaps == 2) {
    // Of a part's first two lanes, or of its last two.
    const auto pairs = [=](int first) {
      return U32(
          load_lanes<U64>([=](int i) { return pixels + places[i / 2 * 4 + i % 2 + first]; }));
    };
    const U32 a = pairs(0), b = pairs(2);
    taps[0] = even_lanes(a, b), taps[1] = odd_lanes(a, b);
  } else {
    const auto four = [=](int lane) {
      return load_parts<I32>([=](int part) { return pixels + places[4 * part + lane]; });
    };
    const I32 a = four(0), b = four(1), c = four(2), d = four(3);
    const U64 ab[2] = {U64(zip_low(a, b)), U64(zip_high(a, b))};
    const U64 cd[2] = {U64(zip_low(c, d)), U64(zip_high(c, d))};
    for (int i = 0; i < 2; ++i) {
      taps[2 * i] = U32(zip_low(ab[i], cd[i])), taps[2 * i + 1] = U32(zip_high(ab[i], cd[i]));
    }
  }
}

// 2^23 + the sample. One shuffle takes less time than a conversion.
inline F32 biased_samples(U32 pixels, int channel) {
  static constexpr uint32_t kReds[] = {0x03808000, 0x07808004, 0x0B808008, 0x0F80800C};
  return F32(shuffle(U8(pixels), U8(U32(load_repeated(kReds)) + channel)));
}

struct Places {
  int32_t pixels[kInts];  // above and to the left, from the image's own corner
  F32 x, y;               // the fractions past them
};

// Of a group of pixels, by channel.
struct Estimates {
  F32 values[3];
  U32 unevenness;  // a channel's byte is 0 where all its taps are equal
};

// It weighs the differences from one tap, so that equal taps give just their own value.
template <int kAcross, int kDown>
inline Estimates estimates_at(const PackedImage& image, const Places& places) {
  const uint32_t* const corner = image.pixels + PackedImage::kMargin - kCentre<kAcross> +
                                 (PackedImage::kMargin - kCentre<kDown>)*image.stride;
  F32 across[kAcross], down[kDown], bases[3], sums[3] = {};
  find_weights(places.x, across), find_weights(places.y, down);
  U32 centre = {}, unevenness = {};
#pragma GCC unroll 4
  for (int i = 0; i < kDown; ++i) {
    const int row = (kCentre<kDown> + i) % kDown;
    U32 taps[kAcross];
    fetch_taps(corner + row * image.stride, places.pixels, taps);
    if (i == 0) centre = taps[kCentre<kAcross>];
    for (const U32 tap : taps) unevenness |= tap ^ centre;
#pragma GCC unroll 3
    for (int c = 0; c < 3; ++c) {
      if (i == 0) bases[c] = biased_samples(centre, c), sums[c] = bases[c] - 0x1p23f;
      const auto difference = [&](int t) { return biased_samples(taps[t], c) - bases[c]; };
      if (i == 0 && kAcross == 1) continue;
      F32 sum = kAcross == 1 ? difference(0) : difference(kAcross - 1) * across[kAcross - 1];
#pragma GCC unroll 3
      for (int t = 0; t < kAcross - 1; ++t) {
        if (i > 0 || t != kCentre<kAcross>) sum = multiply_add(difference(t), across[t], sum);
      }
      sums[c] = kDown == 1 ? sums[c] + sum : multiply_add(sum, down[row], sums[c]);
    }
  }
  return {{sums[0], sums[1], sums[2]}, unevenness};
}

// Floats settle nearly every sample, and doubles redo those that lie too near a whole
// number. In units of 2^-24, an estimate is off by at most about 1,200 for the two fractions, 3,200
// for the weights and 5,500 for the products and sums. That is well below the 16,384 allowed here.
template <int kTaps, int kAcross, int kDown>
inline void interpolate_with(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  constexpr int kBits = 9;  // of the rounded estimate's fraction
  uint8_t* const out[3] = {rgb[0], rgb[1], rgb[2]};
  const auto find = [&](int i, Places& places) {
    static constexpr double kCentres[] = {0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5};
    F64 pixels[2], across[2], down[2];
    for (int half = 0; half < 2; ++half) {
      const F64 centres = load<F64>(kCentres + half * kInts / 2) + all<F64>(line.column + i);
      const F64 x = line.x.at(centres, line.row + 0.5) - 0.5;
      const F64 y = line.y.at(centres, line.row + 0.5) - 0.5;
      const F64 column = kAcross > 1 ? floor(x) : x, row = kDown > 1 ? floor(y) : y;
      pixels[half] = row * all<F64>(image.stride) + column;
      across[half] = x - column, down[half] = y - row;
    }
    store(places.pixels, truncated(pixels[0], pixels[1]));
    places.x = kAcross > 1 ? to_floats(across[0], across[1]) : F32{};
    places.y = kDown > 1 ? to_floats(down[0], down[1]) : F32{};
  };
  in_groups<Places>(count, find, [&](int i, const Places& places) {
    const auto [values, unevenness] = estimates_at<kAcross, kDown>(image, places);
    I32 samples[3];
    U32 doubts = {};
#pragma GCC unroll 3
    for (int c = 0; c < 3; ++c) {
      const I32 fine = rounded(values[c] * float{1 << kBits});
      samples[c] = fine >> kBits;
      doubts |= U32((fine & ((1 << kBits) - 1)) == 0) & 255 << 8 * c;
    }
    store_group(out, i, pack_bytes(samples[0], samples[1], samples[2], samples[2]));
    const I8 is_settled = U8(doubts & unevenness) == 0;
    for (uint64_t open = ~bits_of(is_settled) & ((uint64_t{1} << kBytes) - 1); open;
         open &= open - 1) {
      const int at = i + __builtin_ctzll(open) / 4, channel = __builtin_ctzll(open) % 4;
      const double x = line.column + at + 0.5, y = line.row + 0.5;
      const sampling::Neighbours<kTaps> taps(image, line.x.at(x, y), line.y.at(x, y));
      out[channel][at] = static_cast<uint8_t>(taps.sample(channel));
    }
  });
}

// At a fraction of 0 a curve has one tap's own value, so such an axis needs no other taps.
template <int kTaps>
inline void interpolate(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (line.on_columns && line.on_rows)
    return interpolate_with<kTaps, 1, 1>(image, line, count, rgb);
  if (line.on_rows) return interpolate_with<kTaps, kTaps, 1>(image, line, count, rgb);
  if (line.on_columns) return interpolate_with<kTaps, 1, kTaps>(image, line, count, rgb);
  interpolate_with<kTaps, kTaps, kTaps>(image, line, count, rgb);
}

}  // namespace

void pack_pixels(const uint8_t* const* rgb, int count, uint32_t* out) {
  const uint8_t *reds = rgb[0], *greens = rgb[1], *blues = rgb[2];
  const U8 spare = all<U8>(PackedImage::kExponent);
  for (int i = 0; i < count; i += kBytes) {
    const auto dealt = [=](const uint8_t* in) { return deal_quarters(load<U8>(in + i)); };
    const U8 red = dealt(reds), green = dealt(greens), blue = dealt(blues);
    const auto store_pixels = [&](int at, U8 red_green, U8 blue_spare) {
      store(out + at, zip_low(I16(red_green), I16(blue_spare)));
      store(out + at + kInts, zip_high(I16(red_green), I16(blue_spare)));
    };
    store_pixels(i, zip_low(red, green), zip_low(blue, spare));
    store_pixels(i + 2 * kInts, zip_high(red, green), zip_high(blue, spare));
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
  uint8_t* const out[3] = {rgb[0], rgb[1], rgb[2]};
  in_groups<Nearest>(count, find, [&](int i, const Nearest& places) {
    const U32 pixels = load_lanes<U32>([&](int lane) { return origin + places.pixels[lane]; });
    store_group(out, i, transpose_bytes(U8(((pixels ^ fill) & places.is_inside) ^ fill)));
  });
}

[[gnu::flatten]] void warp_bilinear(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < kInts) return narrower::warp_bilinear(image, line, count, rgb);
  interpolate<2>(image, line, count, rgb);
}

[[gnu::flatten]] void warp_bicubic(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < kInts) return narrower::warp_bicubic(image, line, count, rgb);
  interpolate<4>(image, line, count, rgb);
}

}  // namespace ofpipe::OFPIPE_LEVEL
