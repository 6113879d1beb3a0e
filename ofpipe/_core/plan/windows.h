// Random windows: the twin of ofpipe/_plan/windows.py, whose NumPy calls cost more than all else
// that Python does for a batch. Checkpoints rest on the exact results, so each float is as there.
#pragma once

#include <array>

#include "plan/draws.h"

namespace ofpipe {

class RandomWindows {
 public:
  RandomWindows(std::array<float, 2> area, std::array<float, 2> aspect_ratio, int attempts);

  // x, y, width and height.
  std::array<int32_t, 4> draw(Draws draws, int32_t width, int32_t height) const;

 private:
  struct Sides {
    float width, height;
  };

  bool attempt(Draws& draws, Sides full, Sides& tried) const;
  Sides fallback(Sides full, Sides tall, Sides wide) const;

  float least_area_, most_area_, least_ratio_, most_ratio_;
  double low_, high_;  // the logarithms of the ratios
  int attempts_;
};

}  // namespace ofpipe
