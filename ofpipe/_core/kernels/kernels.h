// The per-bit and per-pixel loops. Each exists once per level, and all levels give the same bytes.
//
// Kernels neither allocate nor throw. Rows of 8-bit samples lie in Scratch, so a kernel may read
// and write them in whole vectors; only `interleave`, `normalize` and `standardize` write exact
// lengths.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ofpipe {

struct Lanes;
struct CoefficientList;
struct Filter;

// Evenly spaced blocks that share a quantizer.
struct BlockRun {
  const int16_t* coefficients;  // in natural order
  ptrdiff_t coefficient_step;
  const int16_t* quantizer;
  uint8_t* out;
  ptrdiff_t out_step, out_stride;
  int count;
};

enum class Element : int32_t { kUint8, kFloat32, kFloat16, kBfloat16 };

constexpr size_t element_size(Element element) {
  return element == Element::kUint8 ? 1 : element == Element::kFloat32 ? 4 : 2;
}

// Sample i becomes sample * scale[i % kPeriod] + bias[i % kPeriod]: whole pixels, whole vectors.
struct Affine {
  static constexpr int kPeriod = 24;
  float scale[kPeriod], bias[kPeriod];
};

// A whole 8-bit image with its channels interleaved and no gaps.
struct PixelGrid {
  const uint8_t* pixels;
  int width, height, channels;
};

// Each output pixel is a weighted sum of `count` neighbouring pixels, added from the left.
struct PixelTaps {
  static constexpr int kMostChannels = 4;

  int outputs, count, channels;
  const int32_t* starts;  // in bytes; padded to an even number of outputs
  const float* weights;   // by pair of outputs, then tap, then output, kMostChannels times each
};

// How a weighted sum of rows becomes a sample: sum * scale + bias, rounded to even and clipped.
// In `fixed_point`, the weights of both axes are whole numbers from 0 to 2048, and each term
// loses bits as in OpenCV's bilinear resize.
struct Rounding {
  bool fixed_point;
  float scale, bias;
};

// Rows and columns of an image. Columns either all rise or all fall.
struct Selection {
  const int32_t *rows, *columns;
  int height, width;
};

// A sample becomes (sample - mean) * scale, which rounds otherwise than an Affine.
struct Standardization {
  float mean[3], scale[3];
  bool channels_last;
  bool past_cache = false;  // as for `normalize`
};

struct Kernels {
  const char* name;
  // Copies a scan without its stuffed zeros, and moves both pointers on. It stops at the end, or at
  // a 0xFF that no zero follows.
  void (*unstuff)(const uint8_t*& in, const uint8_t* end, uint8_t*& out);
  // Runs the lanes until some that have a bit in `busy` reach their end, or a code that has no
  // entry, and returns their bits. The others are at their end already.
  uint32_t (*run_lanes)(Lanes& lanes, uint32_t busy);
  // Into blocks of zeros in natural order. The list is not empty, and is used up.
  void (*place_coefficients)(CoefficientList& list, int count, int16_t* blocks);
  void (*inverse_dct)(const BlockRun& blocks);
  // Chroma upsampling, from `count` samples. `near` is the row that the output lies in and `far`
  // the next closest. The two that double the width also read the samples at -1 and `count`.
  void (*upsample_wide)(const uint8_t* near, int count, uint8_t* out);
  void (*upsample_high)(const uint8_t* near, const uint8_t* far, int rounding, int count,
                        uint8_t* out);
  void (*upsample_both)(const uint8_t* near, const uint8_t* far, int count, uint8_t* out);
  void (*ycbcr_to_rgb)(const uint8_t* const* ycbcr, int count, uint8_t* const* rgb);
  // One row of 1 or 3 planes through the filter.
  void (*resize_row)(const Filter& filter, const uint8_t* const* in, int planes,
                     uint8_t* const* out);
  // The weighted sum of `taps` rows; `rows` and `weights` are padded to an even length.
  void (*blend_rows)(const uint8_t* const* rows, const int16_t* weights, int taps, int shift,
                     int count, uint8_t* out);
  // The two passes of Resampler. Its rows of floats have room for whole vectors too.
  void (*sum_pixels)(const PixelTaps& taps, const uint8_t* in, float* out);
  void (*sum_rows)(const float* const* rows, const float* weights, int taps, Rounding rounding,
                   int count, uint8_t* out);
  void (*interleave)(const uint8_t* const* planes, int count, uint8_t* out);
  // It may write `past_cache`, which spares reading the memory first. Other threads see such
  // writes only after finish_writes.
  void (*normalize)(const uint8_t* in, int count, const Affine& affine, Element element,
                    bool past_cache, void* out);
  void (*finish_writes)();
  // A whole image of 1 or 3 channels. It reads exact lengths, too.
  void (*standardize)(const PixelGrid& image, const Selection& selection,
                      const Standardization& how, float* out);
  uint32_t (*crc32c)(const uint8_t* data, size_t size);
};

const Kernels& portable_kernels();

// Null unless both the build and this processor have them.
const Kernels* avx2_kernels();

}  // namespace ofpipe
