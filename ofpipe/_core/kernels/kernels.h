// The per-bit and per-pixel loops. kernels/list.h lists them; all levels give the same bytes.
//
// Kernels neither allocate nor throw. Rows of 8-bit samples lie in Scratch, so a kernel may read
// and write them in whole vectors; `interleave`, `normalize`, `standardize` and those that say so
// write exact lengths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shared/blur.h"
#include "shared/formats.h"
#include "shared/warp_samples.h"

namespace ofpipe {

constexpr int kWidestVector = 64;  // in bytes, at any level
constexpr int kStreamedRun = 32;   // samples that fill whole cache lines, as any kind of float

// How many stretches of a scan a level decodes side by side: see jpeg/lanes.h.
constexpr int kFewestLanes = 16, kMostLanes = kWidestVector / sizeof(int16_t);

struct Lanes;
struct Filter;

// Evenly spaced blocks that share a quantizer.
struct BlockRun {
  int16_t* coefficients;  // in natural order
  ptrdiff_t coefficient_step;
  const int16_t* quantizer;
  uint8_t* out;
  ptrdiff_t out_step, out_stride;
  int count;
};

// Rows of a PNG file, each of which starts with the number of its filter.
struct FilteredStrip {
  enum Filter : uint8_t { kNone, kSub, kUp, kAverage, kPaeth };
  static constexpr int kRows = 32, kMostPixelSize = 8;
  // A kernel may read this far past each row, and write this much between two rows of `out`.
  static constexpr int kOverrun = kRows * kMostPixelSize + 16;

  const uint8_t* in;
  const uint8_t* above;  // the first row, and without its filter. It may be the last row of `out`
  uint8_t* out;          // with room for kRows
  ptrdiff_t in_pitch, out_pitch;
  int rows, size, pixel_size;  // the last two in bytes
};

// A Normalization along a row: sample i takes place i % kPeriod. That is whole pixels and whole
// vectors.
struct RowValues {
  static constexpr int kPeriod = 3 * kWidestVector / sizeof(float);

  bool has_formula;
  Scaling scaling;
  float mean[kPeriod], deviation[kPeriod], inverse[kPeriod], inverse_rest[kPeriod];
  const float* tables[kPeriod];
};

// Rows of 1 or 3 planes, and where they go. From `rows` on, both lists repeat their last entry.
struct RowStrip {
  static constexpr int kMostRows = kWidestVector / 2;

  int planes, rows;
  const uint8_t* in[3][kMostRows];
  uint8_t* out[3][kMostRows];
  uint8_t* columns;  // room for all those rows, each longer by a filter's taps
};

// The weighted sum of `taps` rows, through to_sample. Both arrays are padded to an even
// length, and the weights are a Filter's.
struct RowBlend {
  const uint8_t* const* rows;
  const int32_t* weights;
  int taps;
};

// Where in those rows one channel's samples start, and where they go.
struct ChannelTarget {
  ptrdiff_t start;
  const RowValues* values;  // the same for all samples
  uint8_t* out;
};

// A whole 8-bit image with its channels interleaved and no gaps.
struct PixelGrid {
  const uint8_t* pixels;
  int width, height, channels;
};

// Each output pixel is a weighted sum of `count` neighbouring pixels, added from the left.
struct PixelTaps {
  static constexpr int kMostChannels = 4, kGroup = 2;

  int outputs, count, channels;
  const int32_t* starts;  // in bytes; padded to whole groups of outputs
  const float* weights;   // by group of outputs, then tap, then output, kMostChannels times each
};

// The same by sample, which leaves no lane idle for three channels. Each four samples find all
// their taps within 16 bytes.
struct SampleTaps {
  static constexpr int kGroup = 8, kMostTaps = 4;
  static constexpr uint32_t kZeros = 0x80808000;  // what a shuffle puts above a byte

  struct Tap {               // of a group
    uint32_t bytes[kGroup];  // kZeros, plus the place among those 16
    float weights[kGroup];
  };

  int groups, count;
  const int32_t* starts;  // of those bytes
  const Tap* taps;        // by group, then tap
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

// A sample becomes (sample - mean) * scale, which rounds otherwise than a Formula.
struct Standardization {
  float mean[3], scale[3];
  bool channels_last;
  bool past_cache = false;  // as for `normalize`
};

template <class T>
struct Weighted {
  const T *first, *second;
  float first_weight, second_weight;
};

struct Kernels {
  const char* name;
  int lanes;
#define OFPIPE_KERNEL(source, result, name, parameters) result(*name) parameters;
#include "kernels/list.h"
#undef OFPIPE_KERNEL
};

const Kernels& portable_kernels();

// Those that both the build and this processor have, from the slowest to the fastest.
std::vector<const Kernels*> kernel_levels();

}  // namespace ofpipe
