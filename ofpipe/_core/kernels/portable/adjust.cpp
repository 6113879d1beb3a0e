#include <algorithm>

#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

// The product is not rounded first, since Pillow takes it in a double.
int floor_of_255_times(float share) {
  const int rounded = static_cast<int>(share * 255);
  return rounded - (share * 256 - static_cast<float>(rounded) < share);
}

}  // namespace

void look_up(const uint8_t* table, size_t count, uint8_t* samples) {
  for (size_t i = 0; i < count; ++i) samples[i] = table[samples[i]];
}

uint64_t luma(const uint8_t* const* rgb, size_t count, uint8_t* out) {
  const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  uint64_t sum = 0;
  for (size_t i = 0; i < count; ++i) {
    out[i] =
        static_cast<uint8_t>((19595 * red[i] + 38470 * green[i] + 7471 * blue[i] + 0x8000) >> 16);
    sum += out[i];
  }
  return sum;
}

void enhance(const uint8_t* base, float factor, size_t count, uint8_t* samples) {
  for (size_t i = 0; i < count; ++i) {
    const int value = static_cast<int>(base[i] + factor * (samples[i] - base[i]));
    samples[i] = static_cast<uint8_t>(std::clamp(value, 0, 255));
  }
}

// Pillow keeps hue and saturation in bytes, so even a shift of 0 changes colours.
void shift_hue(int shift, size_t count, uint8_t* const* rgb) {
  uint8_t* __restrict reds = rgb[0];
  uint8_t* __restrict greens = rgb[1];
  uint8_t* __restrict blues = rgb[2];
  for (size_t i = 0; i < count; ++i) {
    const int red = reds[i], green = greens[i], blue = blues[i];
    const int high = std::max(red, std::max(green, blue));
    const int low = std::min(red, std::min(green, blue));
    const int middle = red + green + blue - high - low;
    // In sixths of a turn, the hue lies `way` from yellow (1), cyan (3) or magenta (5 or -1).
    const bool by_red = red == high, by_green = !by_red & (green == high);
    const int next = by_red ? green : by_green ? blue : red;
    const int primary = by_red ? 0 : by_green ? 2 : 4;
    const float way =
        static_cast<float>(high - middle) / static_cast<float>(std::max(high - low, 1));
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
    reds[i] = channel(past(0)), greens[i] = channel(past(2)), blues[i] = channel(past(4));
  }
}

}  // namespace ofpipe::portable
