// Chroma upsampling and colour conversion, rounded as libjpeg rounds them.
#include <algorithm>

#include "kernels/levels.h"

namespace ofpipe::portable {

void upsample_wide(const uint8_t* near, int count, uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[2 * i] = static_cast<uint8_t>((3 * near[i] + near[i - 1] + 1) >> 2);
    out[2 * i + 1] = static_cast<uint8_t>((3 * near[i] + near[i + 1] + 2) >> 2);
  }
}

void upsample_high(const uint8_t* near, const uint8_t* far, int rounding, int count, uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[i] = static_cast<uint8_t>((3 * near[i] + far[i] + rounding) >> 2);
  }
}

void upsample_both(const uint8_t* near, const uint8_t* far, int count, uint8_t* out) {
  const auto column = [=](int i) { return 3 * near[i] + far[i]; };
  for (int i = 0; i < count; ++i) {
    const int centre = 3 * column(i), left = column(i - 1), right = column(i + 1);
    out[2 * i] = static_cast<uint8_t>((centre + left + 8) >> 4);
    out[2 * i + 1] = static_cast<uint8_t>((centre + right + 7) >> 4);
  }
}

void ycbcr_to_rgb(const uint8_t* const* ycbcr, int count, uint8_t* const* rgb) {
  const uint8_t *luma = ycbcr[0], *blue_chroma = ycbcr[1], *red_chroma = ycbcr[2];
  const auto convert = [=](uint8_t* __restrict out, int cb_factor, int cr_factor) {
    for (int i = 0; i < count; ++i) {
      const int offset = cb_factor * (blue_chroma[i] - 128) + cr_factor * (red_chroma[i] - 128);
      out[i] = static_cast<uint8_t>(std::clamp(luma[i] + ((offset + 32768) >> 16), 0, 255));
    }
  };
  convert(rgb[0], 0, 91881);  // JFIF's factors, times 65536
  convert(rgb[1], -22554, -46802);
  convert(rgb[2], 116130, 0);
}

}  // namespace ofpipe::portable
