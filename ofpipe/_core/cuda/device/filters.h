// Sharpness and the two blurs.
#pragma once

#include "cuda/device/canvas.h"
#include "shared/adjust.h"
#include "shared/frames.h"

namespace ofpipe::cuda {

inline void sharpen(Canvas& canvas, Enhancement by) {
  const Size size = canvas.size;
  canvas.redraw(size, [&](int x, int y) {
    const uint32_t own = canvas.at(x, y);
    if (x == 0 || y == 0 || x == size.width - 1 || y == size.height - 1) return own;
    return pixel_of([&](int c) {
      int nine = 0;
      for (int i = 0; i < 9; ++i) nine += channel_of(canvas.at(x - 1 + i % 3, y - 1 + i / 3), c);
      return enhanced(smoothed(nine, channel_of(own, c)), by, channel_of(own, c));
    });
  });
}

inline void gaussian_blur(Canvas& canvas, const Step::Gaussian& across,
                          const Step::Gaussian& down) {
  struct alignas(8) Sums {
    int16_t of[4];
  };
  const Size size = canvas.size;
  Sums* const columns = reinterpret_cast<Sums*>(canvas.scratch);
  canvas.for_each(canvas.area(), [&](int i) {
    const int x = i % size.width, y = i / size.width;
    Sums sums = {};
    for (int t = 0; t <= down.reach; ++t) {
      const uint32_t above = canvas.at(x, source_of(y - t, size.height, Padding::kReflect));
      const uint32_t below = canvas.at(x, source_of(y + t, size.height, Padding::kReflect));
      for (int c = 0; c < 3; ++c) {
        const int pair = (channel_of(above, c) + channel_of(below, c))
                         << SymmetricTaps::kFractionBits;
        sums.of[c] = plus_pair(sums.of[c], pair, down.weights[t]);
      }
    }
    columns[i] = sums;
  });
  canvas.redraw(size, [&](int x, int y) {
    const Sums* const row = columns + y * size.width;
    Sums sums = {};
    for (int t = 0; t <= across.reach; ++t) {
      const Sums left = row[source_of(x - t, size.width, Padding::kReflect)];
      const Sums right = row[source_of(x + t, size.width, Padding::kReflect)];
      for (int c = 0; c < 3; ++c) {
        sums.of[c] = plus_pair(sums.of[c], left.of[c] + right.of[c], across.weights[t]);
      }
    }
    return pixel_of([&](int c) { return gaussian_sample(sums.of[c]); });
  });
}

// Three passes across, then three down.
inline void box_blur(Canvas& canvas, BoxTaps taps) {
  const Size size = canvas.size;
  for (int pass = 0; pass < 6; ++pass) {
    canvas.redraw(size, [&](int x, int y) {
      const auto neighbour = [&](int t) {
        return pass < 3 ? canvas.at(std::clamp(x + t, 0, size.width - 1), y)
                        : canvas.at(x, std::clamp(y + t, 0, size.height - 1));
      };
      int sums[3] = {};
      for (int t = -taps.reach; t <= taps.reach; ++t) {
        const uint32_t pixel = neighbour(t);
        for (int c = 0; c < 3; ++c) sums[c] += channel_of(pixel, c);
      }
      const uint32_t before = neighbour(-taps.reach - 1), after = neighbour(taps.reach + 1);
      return pixel_of([&](int c) {
        return box_sample(sums[c], channel_of(before, c) + channel_of(after, c), taps);
      });
    });
  }
}

}  // namespace ofpipe::cuda
