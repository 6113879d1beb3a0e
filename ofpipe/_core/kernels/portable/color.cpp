#include "shared/color.h"

#include "kernels/levels.h"

namespace ofpipe::portable {

void upsample_wide(const uint8_t* near, int count, uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[2 * i] = upsampled(near[i], near[i - 1], 1);
    out[2 * i + 1] = upsampled(near[i], near[i + 1], 2);
  }
}

void upsample_high(const uint8_t* near, const uint8_t* far, int rounding, int count, uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[i] = upsampled(near[i], far[i], rounding);
  }
}

void upsample_both(const uint8_t* near, const uint8_t* far, int count, uint8_t* out) {
  const auto column = [=](int i) { return chroma_sum(near[i], far[i]); };
  for (int i = 0; i < count; ++i) {
    const int centre = column(i), left = column(i - 1), right = column(i + 1);
    out[2 * i] = upsampled_twice(centre, left, false);
    out[2 * i + 1] = upsampled_twice(centre, right, true);
  }
}

void ycbcr_to_rgb(const uint8_t* const* ycbcr, int count, uint8_t* const* rgb) {
  const uint8_t *luma = ycbcr[0], *blue_chroma = ycbcr[1], *red_chroma = ycbcr[2];
  const auto convert = [=](uint8_t* __restrict out, int channel) {
    for (int i = 0; i < count; ++i)
      out[i] = rgb_sample(channel, luma[i], blue_chroma[i], red_chroma[i]);
  };
  convert(rgb[0], 0), convert(rgb[1], 1), convert(rgb[2], 2);
}

}  // namespace ofpipe::portable
