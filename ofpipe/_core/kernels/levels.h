// Declares every kernel once per level. kernels.h says what each does.
#pragma once

#include "kernels/kernels.h"

#define OFPIPE_DECLARE_KERNELS                                                                     \
  void unstuff(const uint8_t*& in, const uint8_t* end, uint8_t*& out);                             \
  uint32_t run_lanes(Lanes& lanes, uint32_t busy);                                                 \
  void place_coefficients(CoefficientList& list, int count, int16_t* blocks);                      \
  void inverse_dct(const BlockRun& blocks);                                                        \
  void upsample_wide(const uint8_t* near, int count, uint8_t* out);                                \
  void upsample_high(const uint8_t* near, const uint8_t* far, int rounding, int count,             \
                     uint8_t* out);                                                                \
  void upsample_both(const uint8_t* near, const uint8_t* far, int count, uint8_t* out);            \
  void ycbcr_to_rgb(const uint8_t* const* ycbcr, int count, uint8_t* const* rgb);                  \
  void resize_row(const Filter& filter, const uint8_t* const* in, int planes,                      \
                  uint8_t* const* out);                                                            \
  void blend_rows(const uint8_t* const* rows, const int16_t* weights, int taps, int shift,         \
                  int count, uint8_t* out);                                                        \
  void sum_pixels(const PixelTaps& taps, const uint8_t* in, float* out);                           \
  void sum_rows(const float* const* rows, const float* weights, int taps, Rounding rounding,       \
                int count, uint8_t* out);                                                          \
  void interleave(const uint8_t* const* planes, int count, uint8_t* out);                          \
  void normalize(const uint8_t* in, int count, const Affine& affine, Element element,              \
                 bool past_cache, void* out);                                                      \
  void finish_writes();                                                                            \
  void standardize(const PixelGrid& image, const Selection& selection, const Standardization& how, \
                   float* out);                                                                    \
  uint32_t crc32c(const uint8_t* data, size_t size);

namespace ofpipe::portable {
OFPIPE_DECLARE_KERNELS
}

namespace ofpipe::avx2 {
OFPIPE_DECLARE_KERNELS
}
