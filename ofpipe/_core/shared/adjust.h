// Pillow's arithmetic for the operations on colours.
#pragma once

#include <algorithm>

#include "shared/operation.h"

namespace ofpipe {

inline uint8_t clipped(int value) { return static_cast<uint8_t>(std::clamp(value, 0, 255)); }

inline uint8_t luma_of(int red, int green, int blue) {
  return static_cast<uint8_t>((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16);
}

inline int mean_level(uint64_t sum, uint64_t count) {
  return static_cast<int>((2 * sum + count) / (2 * count));
}

// For the enhancers and autocontrast: whether to round as Pillow does from 13.1 on.
inline bool has_new_rounding(const Operation& operation) { return operation.arguments[1] != 0; }

struct Enhancement {
  float factor, bias;  // the bias is added before the result is cut to a whole number
};

inline Enhancement enhancement_of(const Operation& operation) {
  const double factor = std::clamp(operation.arguments[0], -256.0, 256.0);  // all clips by then
  return {static_cast<float>(factor), has_new_rounding(operation) ? 0.5f : 0.f};
}

inline uint8_t enhanced(int base, Enhancement by, int sample) {
  return clipped(static_cast<int>(base + by.factor * (sample - base) + by.bias));
}

inline int posterized(int level, int bits) { return level & 0xFF00 >> bits; }

inline int solarized(int level, double threshold) {
  return level < threshold ? level : 255 - level;
}

inline int darks_raised(int level, int amount) { return level < 128 ? level + amount : level; }

// Autocontrast's mapping, from a channel's darkest and brightest level.
struct Stretching {
  int low, high;
  bool in_integers;  // doubles fall just short of some whole results

  int operator()(int level) const {
    if (high == low) return level;
    if (in_integers) return (level - low) * 255 / (high - low);
    const double scale = 255.0 / (high - low);
    return static_cast<int>(level * scale - low * scale);
  }
};

// From the histogram of `total` samples.
inline void equalizing_table(const int* counts, int total, uint8_t* table) {
  int brightest = 255;
  while (counts[brightest] == 0) --brightest;
  const int step = (total - counts[brightest]) / 255;
  for (int i = 0, darker = step / 2; i < 256; darker += counts[i++]) {
    table[i] = clipped(step == 0 ? i : darker / step);
  }
}

// The product is not rounded first, since Pillow takes it in a double.
inline int floor_of_255_times(float share) {
  const int rounded = static_cast<int>(share * 255);
  return rounded - (share * 256 - static_cast<float>(rounded) < share);
}

struct Rgb {
  uint8_t red, green, blue;
};

// Pillow keeps hue and saturation in bytes, so even a shift of 0 changes colours.
[[gnu::always_inline]] inline Rgb hue_shifted(int shift, int red, int green, int blue) {
  const int high = std::max(red, std::max(green, blue));
  const int low = std::min(red, std::min(green, blue));
  const int middle = red + green + blue - high - low;
  // In sixths of a turn, the hue lies `way` from yellow (1), cyan (3) or magenta (5 or -1).
  const bool by_red = red == high, by_green = !by_red & (green == high);
  const int next = by_red ? green : by_green ? blue : red;
  const int primary = by_red ? 0 : by_green ? 2 : 4;
  const float way = static_cast<float>(high - middle) / static_cast<float>(std::max(high - low, 1));
  const float side = next == middle ? 1.f : -1.f;
  const float turn = (static_cast<float>(primary) + side - side * way) / 6;
  const int hue = (floor_of_255_times(turn + (turn < 0 ? 1.f : 0.f)) + shift) & 255;
  const int saturation =
      floor_of_255_times(static_cast<float>(high - low) / static_cast<float>(std::max(high, 1)));

  const int sector = 2 * hue / 85, rest = 2 * hue - 85 * sector;
  const auto dimmed = [=](int share) {
    const auto loss = static_cast<float>(high * saturation) * static_cast<float>(share);
    return high - static_cast<int>(loss * (1.f / (255 * 85)) + 0.5f);
  };
  const int least = dimmed(85), between = dimmed(sector & 1 ? rest : 85 - rest);
  const auto channel = [=](int from_primary) {  // in sectors, one way round
    const int distance = std::min(from_primary, 5 - from_primary);
    return static_cast<uint8_t>(distance == 0 ? high : distance == 1 ? between : least);
  };
  const auto past = [=](int start) {
    const int sectors = sector - start + (sector < start ? 6 : 0);
    return sectors == 6 ? 0 : sectors;
  };
  return {channel(past(0)), channel(past(2)), channel(past(4))};
}

}  // namespace ofpipe
