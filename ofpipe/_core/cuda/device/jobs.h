// What the host packs for the kernels. The packer has checked every size and offset in here, so
// the bits of the scan are all that a kernel may not trust.
#pragma once

#include "shared/blur.h"
#include "shared/formats.h"
#include "shared/huffman_codes.h"
#include "shared/operation.h"

namespace ofpipe::cuda {

constexpr int kTables = 4;  // two for DC, then two for AC: all that baseline JPEG allows

// What one thread decodes, from a seek point on. MCUs are numbered through the whole image.
struct Stretch {
  uint32_t bit, end_bit;  // in the packed scan
  int32_t mcu, end_mcu;
  int32_t dc[3];
};

struct BlockOfMcu {
  uint8_t component, column, row, dc_table, ac_table;
};

// Samples of one component, of whole MCUs.
struct SamplePlane {
  uint64_t at;
  int mcu_width, mcu_height;
};

// One file, and the window that covers all its outputs.
struct alignas(16) ImageJob {
  static constexpr int kScanPadding = 12;  // what a reader loads past a stretch's end

  int stretch_count;  // 0 for a sample that was not taken; nothing else is set then
  int width, height, components, chroma_shift_x, chroma_shift_y;
  int mcus_wide, blocks_per_mcu, restart_interval;
  Rect window, mcus;
  uint64_t stretches, scan;  // in `packed`
  uint64_t first_block;      // in `coefficients`
  uint64_t work;             // the other offsets of this job and its outputs count from here
  uint64_t pixels;           // a word each: red lowest, then green, blue and luma
  SamplePlane planes[3];
  BlockOfMcu blocks[kMaxBlocksPerMcu];
  alignas(16) int16_t quantizers[3][64];  // in natural order
  uint8_t tables[kTables][16 + 256];

  int block_count() const { return mcus.width * mcus.height * blocks_per_mcu; }
};

// Output i weighs the `taps` samples from first[i] on. Weights past the source's end are zero.
struct PackedFilter {
  uint64_t first, weights;  // in `packed`
  int outputs, taps;
};

// An operation, with the weights that take more than plain arithmetic to find.
struct Step {
  struct Gaussian {
    int reach;
    int16_t weights[Operation::kMostBlur + 1];
  };

  Operation operation;
  BoxTaps box;
  Gaussian across, down;
};

// One image that is made of a file.
struct alignas(16) OutputJob {
  Rect window;  // within that of the file
  bool resizes, height_first;
  PackedFilter across, down;
  Size halfway_size;  // after the first pass
  uint64_t halfway;
  Orientation orientation;
  Size size;  // before the steps
  int step_count;
  uint64_t steps;              // in `packed`
  uint64_t tiles[2], scratch;  // for the steps
  PixelLayout format;
  bool has_formulas;  // else there is a table
  Formula formulas[3];
  uint64_t table;  // in `packed`
  uint8_t* out;
};

// In the order of the scan.
struct alignas(16) Coefficients {
  int16_t of[64];
};

// The one argument of every kernel. ofpipe/_backends/cuda/backend.py gives it as six words.
struct Batch {
  const uint8_t* packed;       // an ImageJob for each sample, their OutputJobs, then the rest
  Coefficients* coefficients;  // zeros
  uint8_t* work;
  int32_t* faults;  // zeros; by sample, the stretches that made no sense
  int64_t samples, outputs_per_sample;

  template <class T>
  const T* packed_at(uint64_t offset) const {
    return reinterpret_cast<const T*>(packed + offset);
  }

  template <class T>
  T* work_at(const ImageJob& job, uint64_t offset) const {
    return reinterpret_cast<T*>(work + job.work + offset);
  }

  const ImageJob& image(int sample) const { return packed_at<ImageJob>(0)[sample]; }
  const ImageJob& image_of(int job) const {
    return image(job / static_cast<int>(outputs_per_sample));
  }
  const OutputJob& output(int job) const {
    return packed_at<OutputJob>(samples * sizeof(ImageJob))[job];
  }
};

}  // namespace ofpipe::cuda
