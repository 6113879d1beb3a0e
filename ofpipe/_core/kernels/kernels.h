// The per-bit and per-pixel loops. kernels/list.h lists them; all levels give the same bytes.
//
// Kernels neither allocate nor throw. Rows of 8-bit samples lie in Scratch, so a kernel may read
// and write them in whole vectors; `interleave`, `normalize`, `standardize` and those that say so
// write exact lengths.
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

// Weight t is for the two samples t to either side, so the centre's counts twice.
struct SymmetricTaps {
  static constexpr int kHalf = 1 << 14;    // the sum of the weights
  static constexpr int kFractionBits = 6;  // of the values between the two passes

  const int16_t* weights;
  int reach;
};

// One weight for the samples within `reach`, which is below 64, and one for the next on each side.
struct BoxTaps {
  static constexpr int kOne = 1 << 24;

  int reach, inner_weight, outer_weight;
};

// A word for each pixel, with red lowest, within a margin that repeats the edges.
struct PackedImage {
  static constexpr int kMargin = 2;

  const uint32_t* pixels;  // the margin's corner
  int stride, width, height;
};

// Where a row of a warp lies in a PackedImage, counted from the centre of the margin's corner.
struct Line {
  static constexpr int kFractionBits = 14;

  float x, y, step_x, step_y;
};

// The same from the image's own corner, with 16 bits of fraction, in two's complement.
struct FixedLine {
  uint32_t x, y, step_x, step_y;
};

template <class T>
struct Weighted {
  const T *first, *second;
  float first_weight, second_weight;
};

struct Kernels {
  const char* name;
#define OFPIPE_KERNEL(level, result, name, parameters) result(*name) parameters;
#include "kernels/list.h"
#undef OFPIPE_KERNEL
};

const Kernels& portable_kernels();

// Null unless both the build and this processor have them.
const Kernels* avx2_kernels();

}  // namespace ofpipe
