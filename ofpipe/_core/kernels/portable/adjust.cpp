#include "shared/adjust.h"

#include "kernels/levels.h"

namespace ofpipe::portable {

void look_up(const uint8_t* table, size_t count, uint8_t* samples) {
  for (size_t i = 0; i < count; ++i) samples[i] = table[samples[i]];
}

uint64_t luma(const uint8_t* const* rgb, size_t count, uint8_t* out) {
  const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  uint64_t sum = 0;
  for (size_t i = 0; i < count; ++i) {
    out[i] = luma_of(red[i], green[i], blue[i]);
    sum += out[i];
  }
  return sum;
}

void enhance(const uint8_t* base, float factor, float bias, size_t count, int planes,
             uint8_t* samples) {
  for (int c = 0; c < planes; ++c, samples += count) {
    for (size_t i = 0; i < count; ++i) samples[i] = enhanced(base[i], {factor, bias}, samples[i]);
  }
}

void enhance_from(int base, float factor, float bias, size_t count, uint8_t* samples) {
  uint8_t table[256];
  for (int i = 0; i < 256; ++i) table[i] = enhanced(base, {factor, bias}, i);
  look_up(table, count, samples);
}

void shift_hue(int shift, size_t count, uint8_t* const* rgb) {
  uint8_t* __restrict reds = rgb[0];
  uint8_t* __restrict greens = rgb[1];
  uint8_t* __restrict blues = rgb[2];
  for (size_t i = 0; i < count; ++i) {
    const Rgb shifted = hue_shifted(shift, reds[i], greens[i], blues[i]);
    reds[i] = shifted.red, greens[i] = shifted.green, blues[i] = shifted.blue;
  }
}

}  // namespace ofpipe::portable
