// The operations on colours.
#pragma once

#include "cuda/device/canvas.h"
#include "shared/adjust.h"

namespace ofpipe::cuda {

struct ColorMemory {
  int counts[3][256];
  uint8_t tables[3][256];
};

// Of each channel, or in the first of luma.
inline void count_levels(const Canvas& canvas, bool of_luma, ColorMemory& memory) {
  canvas.for_each(3 * 256, [&](int i) { memory.counts[i / 256][i % 256] = 0; });
  canvas.for_each(canvas.area(), [&](int i) {
    const uint32_t pixel = canvas.pixels[i];
    if (of_luma) return count_one(&memory.counts[0][luma_of_pixel(pixel)]);
    for (int c = 0; c < 3; ++c) count_one(&memory.counts[c][channel_of(pixel, c)]);
  });
}

inline int mean_of(const int* counts, int total) {
  uint64_t sum = 0;
  for (int level = 0; level < 256; ++level) sum += static_cast<uint64_t>(counts[level]) * level;
  return mean_level(sum, total);
}

inline Stretching stretching_of(const int* counts, bool in_integers) {
  int low = 0, high = 255;
  while (counts[low] == 0) ++low;
  while (counts[high] == 0) --high;
  return {low, high, in_integers};
}

inline int mapped(const Operation& operation, const ColorMemory& memory, int area, int channel,
                  int level) {
  switch (operation.kind()) {
    case Operation::kBrightness:
      return enhanced(0, enhancement_of(operation), level);
    case Operation::kContrast:
      return enhanced(mean_of(memory.counts[0], area), enhancement_of(operation), level);
    case Operation::kPosterize:
      return posterized(level, operation.integer(0));
    case Operation::kSolarize:
      return solarized(level, operation.arguments[0]);
    case Operation::kSolarizeAdd:
      return darks_raised(level, operation.integer(0));
    default:
      return stretching_of(memory.counts[channel], has_new_rounding(operation))(level);
  }
}

inline void look_up_levels(const Canvas& canvas, const Operation& operation, ColorMemory& memory) {
  const Operation::Kind kind = operation.kind();
  const int area = canvas.area();
  if (kind == Operation::kContrast || kind == Operation::kAutocontrast ||
      kind == Operation::kEqualize) {
    count_levels(canvas, kind == Operation::kContrast, memory);
  }
  if (kind == Operation::kEqualize) {
    canvas.for_each(3, [&](int c) { equalizing_table(memory.counts[c], area, memory.tables[c]); });
  } else {
    canvas.for_each(3 * 256, [&](int i) {
      memory.tables[i / 256][i % 256] = clipped(mapped(operation, memory, area, i / 256, i % 256));
    });
  }
  canvas.map([&](uint32_t pixel) {
    return pixel_of([&](int c) { return memory.tables[c][channel_of(pixel, c)]; });
  });
}

inline void saturate(const Canvas& canvas, Enhancement by) {
  canvas.map([=](uint32_t pixel) {
    const int luma = luma_of_pixel(pixel);
    return pixel_of([=](int c) { return enhanced(luma, by, channel_of(pixel, c)); });
  });
}

inline void shift_hue(const Canvas& canvas, int shift) {
  canvas.map([=](uint32_t pixel) {
    const Rgb rgb =
        hue_shifted(shift, channel_of(pixel, 0), channel_of(pixel, 1), channel_of(pixel, 2));
    return rgb.red | rgb.green << 8 | rgb.blue << 16;
  });
}

}  // namespace ofpipe::cuda
