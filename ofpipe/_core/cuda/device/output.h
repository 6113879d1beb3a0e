// A pixel into an output image: channel order, layout, type and normalization.
#pragma once

#include "cuda/device/jobs.h"
#include "shared/adjust.h"

namespace ofpipe::cuda {

// Between the kernels a pixel is a word with red lowest.
inline int channel_of(uint32_t pixel, int channel) { return pixel >> 8 * channel & 255; }

inline int luma_of_pixel(uint32_t pixel) {
  return luma_of(channel_of(pixel, 0), channel_of(pixel, 1), channel_of(pixel, 2));
}

template <class Sample>
uint32_t pixel_of(Sample sample) {
  return sample(0) | sample(1) << 8 | sample(2) << 16;
}

inline void write_pixel(const Batch& batch, const OutputJob& job, int area, int i, uint32_t pixel) {
  const PixelLayout& format = job.format;
  for (int c = 0; c < format.channels(); ++c) {
    const int sample = channel_of(pixel, format.color == Color::kBgr ? 2 - c : c);
    const int at = format.channels_last ? i * format.channels() + c : c * area + i;
    if (format.element == Element::kUint8) {
      job.out[at] = static_cast<uint8_t>(sample);
      continue;
    }
    const float value = job.has_formulas ? job.formulas[c](static_cast<float>(sample))
                                         : batch.packed_at<float>(job.table)[256 * c + sample];
    if (format.element == Element::kFloat32) {
      reinterpret_cast<float*>(job.out)[at] = value;
    } else {
      reinterpret_cast<uint16_t*>(job.out)[at] =
          format.element == Element::kFloat16 ? to_float16(value) : to_bfloat16(value);
    }
  }
}

}  // namespace ofpipe::cuda
