// One block of threads takes an image through its whole program, and writes the result.
#pragma once

#include "cuda/device/colors.h"
#include "cuda/device/filters.h"
#include "cuda/device/warps.h"

namespace ofpipe::cuda {

inline void run_step(Canvas& canvas, const Step& step, ColorMemory& memory) {
  const Operation& operation = step.operation;
  switch (operation.kind()) {
    case Operation::kSaturation:
      return saturate(canvas, enhancement_of(operation));
    case Operation::kHue:
      return shift_hue(canvas, operation.integer(0));
    case Operation::kSharpness:
      return sharpen(canvas, enhancement_of(operation));
    case Operation::kGaussianBlur:
      return gaussian_blur(canvas, step.across, step.down);
    case Operation::kBoxBlur:
      return box_blur(canvas, step.box);
    case Operation::kFlip:
      return flip(canvas, operation.arguments[0] != 0);
    case Operation::kWarp:
      return warp(canvas, operation);
    case Operation::kReframe:
      return reframe(canvas, frame_of(operation), operation.integer(5));
    default:
      return look_up_levels(canvas, operation, memory);
  }
}

inline void augment(const Batch& batch, const Thread& thread, ColorMemory& memory) {
  const ImageJob& image = batch.image_of(thread.job);
  const OutputJob& job = batch.output(thread.job);
  if (image.stretch_count == 0 || job.step_count == 0) return;
  Canvas canvas = {thread, job.size, batch.work_at<uint32_t>(image, job.tiles[0]),
                   batch.work_at<uint32_t>(image, job.tiles[1]),
                   batch.work_at<uint8_t>(image, job.scratch)};
  const Step* const steps = batch.packed_at<Step>(job.steps);
  for (int i = 0; i < job.step_count; ++i) run_step(canvas, steps[i], memory);
  canvas.for_each(canvas.area(),
                  [&](int i) { write_pixel(batch, job, canvas.area(), i, canvas.pixels[i]); });
}

}  // namespace ofpipe::cuda
