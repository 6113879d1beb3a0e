#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// Byte `quarter` of each 32-bit lane, and the way back.
inline F32 floats_of(U8 bytes, int quarter) {
  static constexpr uint32_t kFirst[] = {0x80808000, 0x80808004, 0x80808008, 0x8080800C};
  return to_floats(shuffle(bytes, U8(U32(load_repeated(kFirst)) + quarter)));
}

inline U8 clipped_bytes(const I32 (&quarters)[4]) {
  return transpose_bytes(pack_bytes(quarters[0], quarters[1], quarters[2], quarters[3]));
}

// Where enhancing can be done in 16 bits: what a sample gains, from its distance to the base.
struct Gain {
  static constexpr int kScale = 64;

  int slope, half, shift;

  // Of `kScale` times the distance.
  I16 operator()(I16 scaled) const {
    return (multiply_high(scaled, all<I16>(slope)) + all<I16>(half)) >> shift;
  }

  // Whether it gives what the floats do at all distances from `least` to `most`. Adding a base
  // and the bias rounds by less than 1 / 65536, so that much must make no difference.
  bool matches(float factor, float bias, int least, int most) const {
    I32 faults = {};
    for (int first = least; first <= most; first += kInts) {
      const I32 distances = counting_from(first);
      const F32 products = factor * to_floats(distances) * 65536;
      const I32 whole = truncated(products);
      const I32 sums = whole + (to_floats(whole) > products) + static_cast<int>(bias * 65536);
      const I32 ours = distances + (((distances * (kScale * slope) >> 16) + half) >> shift);
      faults |= (ours ^ sums >> 16) | (ours ^ (sums + 1) >> 16);
    }
    return is_zero(U8(faults));
  }

  // Most factors have one.
  bool find(float factor, float bias, int least, int most) {
    double exact = (factor - 1.0) * 65536 / kScale * 2;
    const auto fits = [](double value) { return value > -32766 && value < 32766; };
    if (!fits(exact)) return false;
    for (shift = 1; shift < 14 && fits(2 * exact); ++shift) exact *= 2;
    half = static_cast<int>(bias * static_cast<float>(1 << shift));
    slope = static_cast<int>(exact + 32768.5) - 32768;
    if (matches(factor, bias, least, most)) return true;
    slope += slope < exact ? 1 : -1;
    return matches(factor, bias, least, most);
  }
};

// Changes the whole vectors of each plane, and gives their length. `base(i)` is a vector of bases,
// and the samples lie from `least` to `most` above theirs.
template <class Base>
inline size_t enhance_vectors(Base base, int least, int most, float factor, float bias,
                              size_t count, int planes, uint8_t* samples) {
  constexpr size_t kWorthFinding = 2048;
  const size_t whole = count / kBytes * kBytes;
  const auto change = [=](auto enhanced) {
    for (uint8_t* plane = samples; plane < samples + planes * count; plane += count) {
      for (size_t i = 0; i < whole; i += kBytes) {
        store(plane + i, enhanced(base(i), load<U8>(plane + i)));
      }
    }
  };
  if (Gain gain; planes * count >= kWorthFinding && gain.find(factor, bias, least, most)) {
    change([gain](U8 from, U8 to) {
      const I8 distance = I8(all<I16>(Gain::kScale - 256 * Gain::kScale));
      return pack_unsigned(widen_low(to) + gain(dot(zip_low(to, from), distance)),
                           widen_high(to) + gain(dot(zip_high(to, from), distance)));
    });
  } else {
    change([=](U8 from, U8 to) {
      I32 values[4];
      for (int j = 0; j < 4; ++j) {
        const F32 start = floats_of(from, j);
        values[j] = truncated(start + factor * (floats_of(to, j) - start) + bias);
      }
      return clipped_bytes(values);
    });
  }
  return whole;
}

// A bit for each hue: whether Pillow's floats fall just short of it where it is met exactly.
struct ShortHues {
  uint8_t bits[32] = {};

  constexpr ShortHues() {
    for (int hue = 1; hue < 255; ++hue) {
      const int sixth = 2 * hue / 85, rise = 2 * hue % 85;
      const float way = static_cast<float>(sixth % 2 ? rise : rise - 85) / 85;
      const float turn = (static_cast<float>(sixth == 5 ? -1 : sixth | 1) + way) / 6;
      const bool is_short = (turn < 0 ? turn + 1 : turn) * 255.0 < hue;
      bits[hue / 8] = static_cast<uint8_t>(bits[hue / 8] | is_short << hue % 8);
    }
  }
};

// The steps of shifting hues, in whole numbers where Pillow's floats give the same.

// A colour's hue lies rise / range sixths of a turn past the start of its sixth.
struct Spread {
  U8 value, range, rise;
  U8 sixth;  // 0 starts at red
};

inline Spread spread_of(U8 red, U8 green, U8 blue) {
  const U8 upper = max(red, green), lower = min(red, green);
  const U8 high = max(upper, blue), low = min(lower, blue), middle = max(lower, min(upper, blue));
  const auto by_highest = [&](U8 if_red, U8 if_green, U8 if_blue) {
    return red == high ? if_red : green == high ? if_green : if_blue;
  };
  const I8 is_behind = by_highest(green, blue, red) != middle;
  return {high, high - low, is_behind ? high - middle : middle - low,
          by_highest(U8(is_behind) & 6, all<U8>(2), all<U8>(4)) + U8(is_behind)};
}

// A float's quotient that should be a multiple of 1 / 255 is never below it, so cutting its product
// gives the whole number.
struct Ratios {
  I16 ways[2];  // 85 * 256 * rise / range, in the order of a zip
  U8 saturation;
};

inline Ratios ratios_of(const Spread& spread) {
  const U8 range = max(spread.range, all<U8>(1)), value = max(spread.value, all<U8>(1));
  I32 ways[4], saturations[4];
  for (int i = 0; i < 4; ++i) {
    const auto floats = [i](U8 bytes) {
      const I16 half = i < 2 ? widen_low(bytes) : widen_high(bytes);
      return to_floats(i % 2 ? zip_high(half, I16{}) : zip_low(half, I16{}));
    };
    ways[i] = truncated(floats(spread.rise) / floats(range) * (85 * 256));
    saturations[i] = truncated(floats(range) / floats(value) * 255);
  }
  return {{pack_signed(ways[0], ways[1]), pack_signed(ways[2], ways[3])},
          pack_bytes(saturations[0], saturations[1], saturations[2], saturations[3]) &
              U8(spread.range != 0)};
}

inline U8 hue_of(U8 sixth, const I16 (&ways)[2], const ByteTable<32>& short_hues) {
  static constexpr uint8_t kStarts[16] = {0, 42, 85, 127, 170, 212};
  const U8 fraction = pack_unsigned(ways[0] & 255, ways[1] & 255);
  const U8 halves = pack_unsigned(ways[0] >> 8, ways[1] >> 8) + (sixth & 1);
  const U8 hue = shuffle(load_repeated(kStarts), sixth) + (halves >> 1);
  const U8 bit = shuffle(U8(all<U64>(0x8040201008040201)), hue & 7);
  return hue + U8((fraction | (halves & 1) | (bit & ~short_hues[hue >> 3])) == 0);
}

struct Sector {
  U8 number;  // which third of the turn, plus 4 in its second half
  U8 share;   // the middle channel loses share / 85 of what the least does
};

inline Sector sector_of(U8 hue) {
  const U8 lower = min(hue, hue - 170), rest = min(lower, lower - 85);  // hue % 85
  return {((hue - rest) & 3) | (U8(I8(rest) > 42) & 4), min(85 - (rest + rest), rest + rest - 85)};
}

// How far below the value the least and the middle channel lie.
template <class V>
struct Losses {
  V least, between;
};

inline Losses<U8> losses_of(U8 saturation, U8 value, U8 share) {
  const auto half = [&](auto widen) {
    constexpr uint16_t kDivisor = 255 * 85;
    const U16 product = U16(widen(saturation)) * U16(widen(value)), shares = U16(widen(share));
    const U16 estimate = multiply_high(product, shares * 387) >> 7;  // at most 1.02 too low
    const I16 rest = I16(product * shares - estimate * kDivisor);
    return Losses<I16>{I16(multiply_high(product + 128, all<U16>(257))),  // product / 255
                       I16(estimate) - (rest > all<I16>(kDivisor / 2))};
  };
  const Losses<I16> low = half([](U8 bytes) { return widen_low(bytes); });
  const Losses<I16> high = half([](U8 bytes) { return widen_high(bytes); });
  return {pack_unsigned(low.least, high.least), pack_unsigned(low.between, high.between)};
}

inline U8 loss_of_channel(int channel, U8 sector, const Losses<U8>& losses) {
  // A byte for each sector, the first lowest: where a channel is the least, and the middle one.
  constexpr uint64_t kLeast[3] = {0x00FF000000FF00, 0xFF000000FF0000, 0x0000FFFF0000FF};
  constexpr uint64_t kBetween[3] = {0x0000FF00FF0000, 0x00FF00FF0000FF, 0xFF00000000FF00};
  const auto where = [&](uint64_t sectors) { return shuffle(U8(all<U64>(sectors)), sector); };
  return (where(kLeast[channel]) & losses.least) | (where(kBetween[channel]) & losses.between);
}

}  // namespace

void look_up(const uint8_t* table, size_t count, uint8_t* samples) {
  const ByteTable<256> entries(table);
  size_t i = 0;
  for (; i + kBytes <= count; i += kBytes) store(samples + i, entries[load<U8>(samples + i)]);
  portable::look_up(table, count - i, samples + i);
}

// The weights sum to 65536, so the luma is green plus a weighted sum of two differences. Each
// weight is applied in two bytes.
uint64_t luma(const uint8_t* const* rgb, size_t count, uint8_t* out) {
  const uint8_t *reds = rgb[0], *greens = rgb[1], *blues = rgb[2];
  const auto offsets = [](U8 red_green, U8 blue_green) {
    const auto sum = [&](int red, int blue) {
      const auto difference = [](int weight) {
        return I8(all<I16>((weight & 255) - 256 * weight));
      };
      return dot(red_green, difference(red)) + dot(blue_green, difference(blue));
    };
    static_assert(77 * 256 - 117 == 19595 && 29 * 256 + 47 == 7471);
    return multiply_rounded(sum(77, 29) + (sum(-117, 47) >> 8), all<I16>(128));
  };
  U64 sums = {};
  size_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    const U8 red = load<U8>(reds + i), green = load<U8>(greens + i), blue = load<U8>(blues + i);
    const U8 gray = green + U8(pack_signed(offsets(zip_low(red, green), zip_low(blue, green)),
                                           offsets(zip_high(red, green), zip_high(blue, green))));
    store(out + i, gray);
    sums += sum_bytes(gray);
  }
  const uint8_t* const rest[3] = {reds + i, greens + i, blues + i};
  uint64_t sum = portable::luma(rest, count - i, out + i);
  for (int lane = 0; lane < kBytes / 8; ++lane) sum += sums[lane];
  return sum;
}

[[gnu::flatten]] void enhance(const uint8_t* base, float factor, float bias, size_t count,
                              int planes, uint8_t* samples) {
  const auto bases = [base](size_t i) { return load<U8>(base + i); };
  const size_t done = enhance_vectors(bases, -255, 255, factor, bias, count, planes, samples);
  for (int c = 0; c < planes; ++c) {
    portable::enhance(base + done, factor, bias, count - done, 1, samples + c * count + done);
  }
}

[[gnu::flatten]] void enhance_from(int base, float factor, float bias, size_t count,
                                   uint8_t* samples) {
  const auto bases = [base](size_t) { return all<U8>(base); };
  const size_t done = enhance_vectors(bases, -base, 255 - base, factor, bias, count, 1, samples);
  if (done < count) portable::enhance_from(base, factor, bias, count - done, samples + done);
}

[[gnu::flatten]] void shift_hue(int shift, size_t count, uint8_t* const* rgb) {
  static constexpr ShortHues kShortHues;
  const ByteTable<32> short_hues(kShortHues.bits);
  uint8_t* const planes[3] = {rgb[0], rgb[1], rgb[2]};
  const auto at = [&](int plane, size_t i) { return load<U8>(planes[plane] + i); };
  const size_t whole = count / kBytes * kBytes;
  // Short loops overlap their long chains of latencies better than a single one.
  constexpr size_t kRun = 32;
  for (size_t start = 0; start < whole; start += kRun * kBytes) {
    const auto each = [&](auto step) {
      for (size_t j = 0, i = start; j < kRun && i < whole; ++j, i += kBytes) step(j, i);
    };
    Spread spreads[kRun];
    Ratios ratios[kRun];
    U8 hues[kRun];
    Sector sectors[kRun];
    Losses<U8> losses[kRun];
    each([&](size_t j, size_t i) { spreads[j] = spread_of(at(0, i), at(1, i), at(2, i)); });
    each([&](size_t j, size_t) { ratios[j] = ratios_of(spreads[j]); });
    each([&](size_t j, size_t) { hues[j] = hue_of(spreads[j].sixth, ratios[j].ways, short_hues); });
    each([&](size_t j, size_t) { sectors[j] = sector_of(hues[j] + all<U8>(shift)); });
    each([&](size_t j, size_t) {
      losses[j] = losses_of(ratios[j].saturation, spreads[j].value, sectors[j].share);
    });
    each([&](size_t j, size_t i) {
      for (int c = 0; c < 3; ++c) {
        store(planes[c] + i, spreads[j].value - loss_of_channel(c, sectors[j].number, losses[j]));
      }
    });
  }
  uint8_t* const rest[3] = {planes[0] + whole, planes[1] + whole, planes[2] + whole};
  portable::shift_hue(shift, count - whole, rest);
}

}  // namespace ofpipe::OFPIPE_LEVEL
