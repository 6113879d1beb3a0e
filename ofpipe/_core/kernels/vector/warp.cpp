// Each lane is one output pixel.
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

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

// Two vectors of doubles hold a group.
struct Places {
  int32_t pixels[kInts];  // above and to the left, from the image's own corner
  F64 x[2], y[2];         // the fractions past them
};

// Two packed pixels in each lane. Their spare bytes hold the exponent of kBias, so that one shuffle
// makes a double of a sample, where a conversion would take longer.
class TapPairs {
 public:
  static constexpr double kBias = 0x1p52;

  TapPairs() = default;
  explicit TapPairs(U64 pixels) : bytes_(U8(pixels | 0x4300000030000000)) {}

  // The sample plus kBias.
  F64 biased(int tap, int channel) const {
    static constexpr uint64_t kOrder[] = {0x0703808080808000, 0x0F0B808080808008};
    return F64(shuffle(bytes_, U8(U64(load_repeated(kOrder)) + (4 * tap + channel))));
  }

 private:
  U8 bytes_;
};

// A row of kTaps taps for each lane, from `pixels + places[lane]` on.
template <int kTaps>
struct Taps {
  TapPairs pairs[(kTaps + 1) / 2];

  Taps() = default;
  Taps(const uint32_t* pixels, const int32_t* places) {
    if constexpr (kTaps <= 2) {
      pairs[0] = TapPairs(load_lanes<U64>([=](int lane) { return pixels + places[lane]; }));
    } else {
      const U64 even = load_parts<U64>([=](int part) { return pixels + places[2 * part]; });
      const U64 odd = load_parts<U64>([=](int part) { return pixels + places[2 * part + 1]; });
      pairs[0] = TapPairs(zip_low(even, odd)), pairs[1] = TapPairs(zip_high(even, odd));
    }
  }

  F64 biased(int tap, int channel) const { return pairs[tap / 2].biased(tap % 2, channel); }
};

// Sums of whole numbers are exact, and the bias cancels in a rise.
template <int kTaps, class Tap>
inline F64 along(Tap tap, double bias, F64 fraction) {
  F64 taps[kTaps];
#pragma GCC unroll 4
  for (int t = 0; t < kTaps; ++t) taps[t] = tap(t);
  return taps[sampling::kLead<kTaps>] - bias + sampling::rise(taps, fraction);
}

// As sampling::interpolated. At a fraction of 0 that gives one tap's own value, so an axis along
// which all fractions are 0 needs only one tap.
template <int kAcross, int kDown>
inline void interpolate_with(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  const auto find = [&](int i, Places& places) {
    static constexpr double kCentres[] = {0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5};
    F64 pixels[2];
    for (int half = 0; half < 2; ++half) {
      const F64 centres =
          load<F64>(kCentres + half * kInts / 2) + static_cast<double>(line.column + i);
      const F64 x = line.x.at(centres, line.row + 0.5) - 0.5;
      const F64 y = line.y.at(centres, line.row + 0.5) - 0.5;
      const F64 column = kAcross > 1 ? floor(x) : x, row = kDown > 1 ? floor(y) : y;
      pixels[half] = row * static_cast<double>(image.stride) + column;
      if constexpr (kAcross > 1) places.x[half] = x - column;
      if constexpr (kDown > 1) places.y[half] = y - row;
    }
    store(places.pixels, truncated(pixels[0], pixels[1]));
  };
  const uint32_t* const corner = image.pixels + (PackedImage::kMargin - kDown / 4) * image.stride +
                                 PackedImage::kMargin - kAcross / 4;
  in_groups<Places>(count, rgb, find, [&](const Places& places) {
    F64 values[3][2];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      Taps<kAcross> rows[kDown];
#pragma GCC unroll 4
      for (int r = 0; r < kDown; ++r) {
        rows[r] = {corner + r * image.stride, places.pixels + half * kInts / 2};
      }
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c) {
        const auto row = [&](int r) {
          const auto tap = [&](int t) { return rows[r].biased(t, c); };
          if constexpr (kAcross == 1) {
            return tap(0);
          } else {
            return along<kAcross>(tap, TapPairs::kBias, places.x[half]);
          }
        };
        if constexpr (kDown == 1) {
          values[c][half] = row(0);
        } else {
          values[c][half] = along<kDown>(row, kAcross == 1 ? TapPairs::kBias : 0, places.y[half]);
        }
      }
    }
    const auto whole = [&](int c) { return truncated(values[c][0], values[c][1]); };
    return pack_bytes(whole(0), whole(1), whole(2), whole(2));
  });
}

template <int kTaps>
inline void interpolate(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (line.on_rows) return interpolate_with<kTaps, 1>(image, line, count, rgb);
  if (line.on_columns) return interpolate_with<1, kTaps>(image, line, count, rgb);
  interpolate_with<kTaps, kTaps>(image, line, count, rgb);
}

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
  interpolate<2>(image, line, count, rgb);
}

[[gnu::flatten]] void warp_bicubic(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  if (count < kInts) return narrower::warp_bicubic(image, line, count, rgb);
  interpolate<4>(image, line, count, rgb);
}

}  // namespace ofpipe::OFPIPE_LEVEL
