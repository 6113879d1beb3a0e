// Which pixel goes where in padding and cropping.
#pragma once

#include <algorithm>

#include "shared/operation.h"

namespace ofpipe {

enum class Padding { kConstant, kEdge, kReflect, kSymmetric };  // as in numpy.pad

// A rectangle that may reach past the image.
struct Frame {
  int left, top;
  Size size;
  Padding padding;
};

// The place that stands for `index`, which may lie outside; -1 for the fill.
inline int source_of(int index, int length, Padding padding) {
  if (index >= 0 && index < length) return index;
  if (padding == Padding::kConstant) return -1;
  if (padding == Padding::kEdge || length == 1) return std::clamp(index, 0, length - 1);
  const int repeated = padding == Padding::kSymmetric, period = 2 * (length - 1 + repeated);
  const int phase = (index % period + period) % period;
  return phase < length ? phase : period - phase - repeated;
}

// Of a kReframe.
inline Frame frame_of(const Operation& operation) {
  return {operation.integer(0),
          operation.integer(1),
          {operation.integer(2), operation.integer(3)},
          static_cast<Padding>(operation.integer(4))};
}

}  // namespace ofpipe
