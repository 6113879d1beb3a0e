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

inline I32 floor_of_255_times(F32 share) {
  const I32 whole = truncated(share * 255);
  return whole + (share * 256 - to_floats(whole) < share);
}

struct Hsv {
  U8 hue, saturation, value;
};

inline Hsv to_hsv(U8 red, U8 green, U8 blue) {
  const U8 upper = max(red, green), lower = min(red, green);
  const U8 high = max(upper, blue), low = min(lower, blue), middle = max(lower, min(upper, blue));
  const auto by_highest = [&](U8 if_red, U8 if_green, U8 if_blue) {
    return red == high ? if_red : green == high ? if_green : if_blue;
  };
  const U8 is_ahead = U8(by_highest(green, blue, red) == middle);
  // One more than the secondary colour that the way starts from.
  const U8 start = by_highest(all<U8>(0), all<U8>(2), all<U8>(4)) + (is_ahead & 2);
  const U8 range = high - low, fall = high - middle;
  const U8 safe_range = max(range, all<U8>(1)), safe_high = max(high, all<U8>(1));
  I32 hues[4], saturations[4];
  for (int i = 0; i < 4; ++i) {
    const U32 sign = U32(is_ahead) << (24 - 8 * i) & 0x80000000;
    const F32 way = F32(U32(floats_of(fall, i) / floats_of(safe_range, i)) ^ sign);
    const F32 turn = (floats_of(start, i) - 1 + way) / 6;
    hues[i] = floor_of_255_times(turn + F32((turn < 0) & I32(all<F32>(1))));
    saturations[i] = floor_of_255_times(floats_of(range, i) / floats_of(safe_high, i));
  }
  return {clipped_bytes(hues), clipped_bytes(saturations), high};
}

// The sector of the hue, and how far below the value the least and the middle channel lie.
struct Losses {
  I16 sector, least, between;
};

inline Losses losses_of(I16 hue, I16 saturation, I16 value) {
  const I16 sector = multiply_high(hue, all<I16>(1543));  // 2 * hue / 85
  const I16 rest = hue + hue - sector * 85, share = (sector & 1) == 0 ? 85 - rest : rest;
  const U16 product = U16(saturation) * U16(value);
  const auto loss = [](I16 products, I16 shares) {
    return truncated(to_floats(products) * to_floats(shares) * (1.f / (255 * 85)) + 0.5f);
  };
  const I16 between = pack_signed(loss(zip_low(I16(product), I16{}), zip_low(share, I16{})),
                                  loss(zip_high(I16(product), I16{}), zip_high(share, I16{})));
  return {sector, I16(multiply_high(product + 128, all<U16>(257))), between};  // product / 255
}

}  // namespace

void look_up(const uint8_t* table, size_t count, uint8_t* samples) {
  const ByteTable<256> entries(table);
  size_t i = 0;
  for (; i + kBytes <= count; i += kBytes) store(samples + i, entries[load<U8>(samples + i)]);
  portable::look_up(table, count - i, samples + i);
}

// The weights sum to 65536, so the luma is green plus a weighted sum of two differences.
uint64_t luma(const uint8_t* const* rgb, size_t count, uint8_t* out) {
  const uint8_t *reds = rgb[0], *greens = rgb[1], *blues = rgb[2];
  const auto offset = [](I16 differences) {
    return add_dot(all<I32>(0x8000), differences, factor_pair(19595, 7471)) >> 16;
  };
  const auto offsets = [&](U8 red_green, U8 blue_green) {
    const I8 difference = I8(all<U16>(0xFF01));
    const I16 red = dot(red_green, difference), blue = dot(blue_green, difference);
    return pack_signed(offset(zip_low(red, blue)), offset(zip_high(red, blue))) & 255;
  };
  U64 sums = {};
  size_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    const U8 red = load<U8>(reds + i), green = load<U8>(greens + i), blue = load<U8>(blues + i);
    const U8 gray = green + pack_unsigned(offsets(zip_low(red, green), zip_low(blue, green)),
                                          offsets(zip_high(red, green), zip_high(blue, green)));
    store(out + i, gray);
    sums += sum_bytes(gray);
  }
  const uint8_t* const rest[3] = {reds + i, greens + i, blues + i};
  uint64_t sum = portable::luma(rest, count - i, out + i);
  for (int lane = 0; lane < kBytes / 8; ++lane) sum += sums[lane];
  return sum;
}

void enhance(const uint8_t* base, float factor, float bias, size_t count, uint8_t* samples) {
  size_t i = 0;
  for (; i + kBytes <= count; i += kBytes) {
    const U8 from = load<U8>(base + i), to = load<U8>(samples + i);
    I32 values[4];
    for (int j = 0; j < 4; ++j) {
      const F32 start = floats_of(from, j);
      values[j] = truncated(start + factor * (floats_of(to, j) - start) + bias);
    }
    store(samples + i, clipped_bytes(values));
  }
  portable::enhance(base + i, factor, bias, count - i, samples + i);
}

[[gnu::flatten]] void shift_hue(int shift, size_t count, uint8_t* const* rgb) {
  uint8_t* const planes[3] = {rgb[0], rgb[1], rgb[2]};
  const auto at = [&](int plane, size_t i) { return load<U8>(planes[plane] + i); };
  const size_t whole = count / kBytes * kBytes;
  // Two short loops overlap their long chains of latencies better than one.
  constexpr size_t kRun = 2048;
  for (size_t start = 0; start < whole; start += kRun) {
    const size_t end = start + kRun < whole ? start + kRun : whole;
    for (size_t i = start; i < end; i += kBytes) {
      const Hsv hsv = to_hsv(at(0, i), at(1, i), at(2, i));
      store(planes[0] + i, hsv.hue + all<U8>(shift));
      store(planes[1] + i, hsv.saturation), store(planes[2] + i, hsv.value);
    }
    for (size_t i = start; i < end; i += kBytes) {
      const U8 hue = at(0, i), saturation = at(1, i), value = at(2, i);
      const Losses low = losses_of(widen_low(hue), widen_low(saturation), widen_low(value));
      const Losses high = losses_of(widen_high(hue), widen_high(saturation), widen_high(value));
      const U8 sector = pack_unsigned(low.sector, high.sector);
      const U8 least = pack_unsigned(low.least, high.least);
      const U8 between = pack_unsigned(low.between, high.between);
      // A byte for each sector, the first lowest: where a channel is the least, and the middle one.
      constexpr uint64_t kLeast[3] = {0x000000FFFF0000, 0x00FFFF00000000, 0xFF00000000FFFF};
      constexpr uint64_t kBetween[3] = {0x0000FF0000FF00, 0xFF0000FF0000FF, 0x00FF0000FF0000};
      const auto where = [&](uint64_t sectors) { return shuffle(U8(all<U64>(sectors)), sector); };
      for (int c = 0; c < 3; ++c) {
        store(planes[c] + i, value - ((where(kLeast[c]) & least) | (where(kBetween[c]) & between)));
      }
    }
  }
  uint8_t* const rest[3] = {planes[0] + whole, planes[1] + whole, planes[2] + whole};
  portable::shift_hue(shift, count - whole, rest);
}

}  // namespace ofpipe::OFPIPE_LEVEL
