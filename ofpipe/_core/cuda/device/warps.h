// The operations that move pixels: flips, frames and warps.
#pragma once

#include "cuda/device/canvas.h"
#include "shared/warp.h"

namespace ofpipe::cuda {

inline void flip(Canvas& canvas, bool vertically) {
  const Size size = canvas.size;
  canvas.redraw(size, [&](int x, int y) {
    return vertically ? canvas.at(x, size.height - 1 - y) : canvas.at(size.width - 1 - x, y);
  });
}

inline void reframe(Canvas& canvas, const Frame& frame, uint32_t fill) {
  canvas.redraw(frame.size, [&](int x, int y) {
    const int column = source_of(frame.left + x, canvas.size.width, frame.padding);
    const int row = source_of(frame.top + y, canvas.size.height, frame.padding);
    return column < 0 || row < 0 ? fill : canvas.at(column, row);
  });
}

// In the scratch memory.
inline PackedImage with_margin(const Canvas& canvas) {
  constexpr int kMargin = PackedImage::kMargin;
  const int width = canvas.size.width, height = canvas.size.height, stride = width + 2 * kMargin;
  uint32_t* const pixels = reinterpret_cast<uint32_t*>(canvas.scratch);
  canvas.for_each(stride * (height + 2 * kMargin), [&](int i) {
    pixels[i] = canvas.at(std::clamp(i % stride - kMargin, 0, width - 1),
                          std::clamp(i / stride - kMargin, 0, height - 1));
  });
  return {pixels, stride, width, height};
}

inline void interpolate(Canvas& canvas, const Warp& how) {
  const Size size = canvas.size;
  const PackedImage image = with_margin(canvas);
  canvas.redraw(size, [&](int column, int row) {
    const double x = how.x.at_centre(column, row), y = how.y.at_centre(column, row);
    if (x < 0 || x >= size.width || y < 0 || y >= size.height) return how.fill;
    return how.method == Warp::kBicubic ? sampling::interpolated<4>(image, x, y)
                                        : sampling::interpolated<2>(image, x, y);
  });
}

inline void warp(Canvas& canvas, const Operation& operation) {
  const Warp how(operation, canvas.size);
  if (how.method == Warp::kShift) {
    reframe(canvas, how.frame(), how.fill);
  } else if (how.method == Warp::kNearestInFixedPoint) {
    const PackedImage image = with_margin(canvas);
    const FixedLine across = how.top_row(), down = how.left_column();
    canvas.redraw(canvas.size, [&](int x, int y) {
      return sampling::nearest(image, across.x + x * across.step_x + y * down.step_x,
                               across.y + x * across.step_y + y * down.step_y, how.fill);
    });
  } else if (how.method == Warp::kNearestInDoubles) {
    canvas.for_each(canvas.area(), [&](int i) { canvas.spare[i] = how.fill; });
    how.walk_in_doubles(canvas.thread.number, canvas.thread.block_size,
                        [&](int column, int row, int x, int y) {
                          canvas.spare[row * canvas.size.width + column] = canvas.at(x, y);
                        });
    canvas.thread.wait_for_block();
    canvas.turn_over();
  } else {
    interpolate(canvas, how);
  }
}

}  // namespace ofpipe::cuda
