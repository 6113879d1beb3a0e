// From coefficients to the window's pixels: the inverse DCT, upsampling and colour.
#pragma once

#include "cuda/device/jobs.h"
#include "cuda/device/thread.h"
#include "shared/color.h"
#include "shared/idct.h"

namespace ofpipe::cuda {

// A thread for each block.
inline void invert_blocks(const Batch& batch, const Thread& thread) {
  const ImageJob& job = batch.image(thread.job);
  if (job.stretch_count == 0) return;
  for (int i = thread.first(); i < job.block_count(); i += thread.step()) {
    const Coefficients zigzag = batch.coefficients[job.first_block + i];
    const BlockOfMcu block = job.blocks[i % job.blocks_per_mcu];
    int16_t natural[64];
#ifdef __CUDACC__
#pragma unroll  // so that both arrays stay in registers
#endif
    for (int k = 0; k < 64; ++k) natural[kNaturalOrder[k]] = zigzag.of[k];
    uint8_t samples[64];
    dct::invert(natural, job.quantizers[block.component], samples);

    const SamplePlane plane = job.planes[block.component];
    const int mcu = i / job.blocks_per_mcu, stride = job.mcus.width * plane.mcu_width / 8;
    const int x = mcu % job.mcus.width * plane.mcu_width / 8 + block.column;
    const int y = mcu / job.mcus.width * plane.mcu_height + 8 * block.row;
    uint64_t* const out = batch.work_at<uint64_t>(job, plane.at) + y * stride + x;
    for (int row = 0; row < 8; ++row) out[row * stride] = load<uint64_t>(samples + 8 * row);
  }
}

// One component, addressed in its own coordinates within the whole image.
class PlaneReader {
 public:
  PlaneReader(const Batch& batch, const ImageJob& job, int number)
      : samples_(batch.work_at<uint8_t>(job, job.planes[number].at)),
        stride_(job.mcus.width * job.planes[number].mcu_width),
        left_(job.mcus.x * job.planes[number].mcu_width),
        top_(job.mcus.y * job.planes[number].mcu_height) {}

  int at(int x, int y) const { return samples_[(y - top_) * stride_ + x - left_]; }

 private:
  const uint8_t* samples_;
  int stride_, left_, top_;
};

// At the image's sides the missing neighbour is the edge sample, not the block's padding.
inline int chroma_at(const ImageJob& job, const PlaneReader& chroma, int x, int y) {
  const int near_x = x >> job.chroma_shift_x, near_y = y >> job.chroma_shift_y;
  const int near = chroma.at(near_x, near_y), far_y = far_chroma_row(y, job.height);
  if (!job.chroma_shift_x) {
    return job.chroma_shift_y ? upsampled(near, chroma.at(x, far_y), 1 + y % 2) : near;
  }
  if (job.width <= kWidestUnsmoothed) return near;
  const int far_x = std::clamp(x % 2 ? near_x + 1 : near_x - 1, 0, (job.width - 1) / 2);
  const int beside = chroma.at(far_x, near_y);
  if (!job.chroma_shift_y) return upsampled(near, beside, 1 + x % 2);
  return upsampled_twice(chroma_sum(near, chroma.at(near_x, far_y)),
                         chroma_sum(beside, chroma.at(far_x, far_y)), x % 2);
}

// A thread for each pixel.
inline void convert_colors(const Batch& batch, const Thread& thread) {
  const ImageJob& job = batch.image(thread.job);
  if (job.stretch_count == 0) return;
  const Rect window = job.window;
  const PlaneReader lumas(batch, job, 0), blues(batch, job, 1), reds(batch, job, 2);
  uint32_t* const pixels = batch.work_at<uint32_t>(job, job.pixels);
  for (int i = thread.first(); i < window.width * window.height; i += thread.step()) {
    const int x = window.x + i % window.width, y = window.y + i / window.width;
    const int luma = lumas.at(x, y);
    const int blue = job.components == 1 ? 128 : chroma_at(job, blues, x, y);
    const int red = job.components == 1 ? 128 : chroma_at(job, reds, x, y);
    uint32_t pixel = static_cast<uint32_t>(luma) << 24;
    for (int c = 0; c < 3; ++c) pixel |= rgb_sample(c, luma, blue, red) << 8 * c;
    pixels[i] = pixel;
  }
}

}  // namespace ofpipe::cuda
