// Chroma upsampling and colour conversion, rounded as libjpeg rounds them.
#pragma once

#include <algorithm>
#include <cstdint>

namespace ofpipe {

// libjpeg does not smooth rows of one or two chroma samples.
constexpr int kWidestUnsmoothed = 4;

// The row of chroma that is second nearest to the image's row `y`, where chroma has half as many.
inline int far_chroma_row(int y, int height) {
  return std::clamp(y % 2 ? y + 1 : y - 1, 0, height - 1) >> 1;
}

inline int chroma_sum(int near, int far) { return 3 * near + far; }

// Along one axis. `rounding` is 1 for an even pixel and 2 for an odd one.
inline uint8_t upsampled(int near, int far, int rounding) {
  return static_cast<uint8_t>((chroma_sum(near, far) + rounding) >> 2);
}

// Along both axes, from the chroma_sum of two columns.
inline uint8_t upsampled_twice(int near, int far, bool is_odd) {
  return static_cast<uint8_t>((chroma_sum(near, far) + 8 - is_odd) >> 4);
}

// Channel 0 is red.
inline uint8_t rgb_sample(int channel, int luma, int blue_chroma, int red_chroma) {
  // JFIF's factors, times 65536.
  const int cb_factor = channel == 0 ? 0 : channel == 1 ? -22554 : 116130;
  const int cr_factor = channel == 0 ? 91881 : channel == 1 ? -46802 : 0;
  const int offset = cb_factor * (blue_chroma - 128) + cr_factor * (red_chroma - 128);
  return static_cast<uint8_t>(std::clamp(luma + ((offset + 32768) >> 16), 0, 255));
}

}  // namespace ofpipe
