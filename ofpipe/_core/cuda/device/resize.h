// The two passes of a resize, a thread for each pixel. The second also turns and writes the image.
#pragma once

#include "cuda/device/output.h"
#include "cuda/device/thread.h"

namespace ofpipe::cuda {

struct Source {
  const uint32_t* pixels;
  int stride, width, height;
  // With either, that one level stands for all three channels.
  bool takes_luma = false, takes_gray = false;

  uint32_t at(int x, int y) const {
    const uint32_t pixel = pixels[y * stride + x];
    if (takes_gray) return luma_of_pixel(pixel) * 0x010101;
    return takes_luma ? (pixel >> 24) * 0x010101 : pixel;
  }
};

inline Source window_of(const Batch& batch, const ImageJob& image, const OutputJob& job) {
  const int stride = image.window.width;
  return {batch.work_at<uint32_t>(image, image.pixels) + job.window.y * stride + job.window.x,
          stride,
          job.window.width,
          job.window.height,
          job.format.needs_only_luma(),
          job.format.gray_from_rgb};
}

inline uint32_t filtered(const Batch& batch, const OutputJob& job, const Source& source,
                         bool vertically, int x, int y) {
  const PackedFilter& filter = vertically ? job.down : job.across;
  const int output = vertically ? y : x, first = batch.packed_at<int32_t>(filter.first)[output];
  const int32_t* const weights = batch.packed_at<int32_t>(filter.weights) + output * filter.taps;
  const int taps = std::min(filter.taps, (vertically ? source.height : source.width) - first);
  int sums[3] = {};
  for (int t = 0; t < taps; ++t) {
    const uint32_t pixel = vertically ? source.at(x, first + t) : source.at(first + t, y);
    for (int c = 0; c < 3; ++c) sums[c] += channel_of(pixel, c) * weights[t];
  }
  return pixel_of([&](int c) { return to_sample(sums[c]); });
}

inline void resize_first(const Batch& batch, const Thread& thread) {
  const ImageJob& image = batch.image_of(thread.job);
  const OutputJob& job = batch.output(thread.job);
  if (image.stretch_count == 0 || !job.resizes) return;
  const Source source = window_of(batch, image, job);
  const Size size = job.halfway_size;
  uint32_t* const out = batch.work_at<uint32_t>(image, job.halfway);
  for (int i = thread.first(); i < size.width * size.height; i += thread.step()) {
    out[i] = filtered(batch, job, source, job.height_first, i % size.width, i / size.width);
  }
}

inline void resize_second(const Batch& batch, const Thread& thread) {
  const ImageJob& image = batch.image_of(thread.job);
  const OutputJob& job = batch.output(thread.job);
  if (image.stretch_count == 0) return;
  const Size size = job.size, halfway = job.halfway_size;
  const Source source = job.resizes ? Source{batch.work_at<uint32_t>(image, job.halfway),
                                             halfway.width, halfway.width, halfway.height}
                                    : window_of(batch, image, job);
  const Orientation turn = job.orientation;
  const int area = size.width * size.height;
  for (int i = thread.first(); i < area; i += thread.step()) {
    const int column = turn.mirror_x ? size.width - 1 - i % size.width : i % size.width;
    const int row = turn.mirror_y ? size.height - 1 - i / size.width : i / size.width;
    const int x = turn.transposed ? row : column, y = turn.transposed ? column : row;
    const uint32_t pixel =
        job.resizes ? filtered(batch, job, source, !job.height_first, x, y) : source.at(x, y);
    if (job.step_count > 0) {
      batch.work_at<uint32_t>(image, job.tiles[0])[i] = pixel;
    } else {
      write_pixel(batch, job, area, i, pixel);
    }
  }
}

}  // namespace ofpipe::cuda
