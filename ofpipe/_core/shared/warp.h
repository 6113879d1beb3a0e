// Where each pixel of an affine warp comes from, by Pillow's rules.
#pragma once

#include <algorithm>
#include <cmath>

#include "shared/formats.h"
#include "shared/frames.h"
#include "shared/warp_samples.h"

namespace ofpipe {

// Pillow steps in fixed point, unless it only scales or the coordinates grow too large for that.
inline bool steps_in_fixed_point(Mapping x, Mapping y, Size size) {
  for (int corner = 0; corner < 4; ++corner) {
    const double column = corner % 2 * size.width, row = corner / 2 * size.height;
    if (std::max(std::fabs(x.at(column, row)), std::fabs(y.at(column, row))) >= 32768) return false;
  }
  return x.per_y != 0 || y.per_x != 0;
}

// A kWarp on an image of some size.
struct Warp {
  enum Method { kShift, kNearestInFixedPoint, kNearestInDoubles, kBilinear, kBicubic };

  Mapping x, y;
  uint32_t fill;
  Size size;
  Method method;

  Warp(const Operation& operation, Size image_size)
      : x{operation.arguments[0], operation.arguments[1], operation.arguments[2]},
        y{operation.arguments[3], operation.arguments[4], operation.arguments[5]},
        fill(static_cast<uint32_t>(operation.integer(7))),
        size(image_size),
        method(method_for(static_cast<Interpolation>(operation.integer(6)))) {}

  // For kShift.
  Frame frame() const {
    return {static_cast<int>(x.offset), static_cast<int>(y.offset), size, Padding::kConstant};
  }

  // For kNearestInFixedPoint: two lines from the first pixel on.
  FixedLine top_row() const { return fixed_line(x.per_x, y.per_x); }
  FixedLine left_column() const { return fixed_line(x.per_y, y.per_y); }

  // For kNearestInDoubles: calls copy(column, row, source column, source row) within every `every`
  // row from `first` on. The steps are summed as Pillow sums them, so that ties fall the same way.
  template <class Copy>
  void walk_in_doubles(int first, int every, Copy copy) const {
    double row_x = x.offset + x.per_y * 0.5 + x.per_x * 0.5;
    double row_y = y.offset + y.per_y * 0.5 + y.per_x * 0.5;
    for (int row = 0; row < size.height; ++row, row_x += x.per_y, row_y += y.per_y) {
      if (row % every != first) continue;
      double at_x = row_x, at_y = row_y;
      for (int column = 0; column < size.width; ++column, at_x += x.per_x, at_y += y.per_x) {
        if (at_x < 0 || at_x >= size.width || at_y < 0 || at_y >= size.height) continue;
        copy(column, row, static_cast<int>(at_x), static_cast<int>(at_y));
      }
    }
  }

  // For the two that interpolate.
  Line line_from(int column, int row) const {
    return {x, y, column, row, keeps_centres(x), keeps_centres(y)};
  }

 private:
  static bool is_whole(double shift) {
    return shift == std::floor(shift) && std::fabs(shift) <= Operation::kMostSide;
  }

  // Shears and shifts do so along one axis.
  static bool keeps_centres(Mapping mapping) {
    return is_whole(mapping.per_x) && is_whole(mapping.per_y) && is_whole(mapping.offset) &&
           !is_whole((mapping.per_x + mapping.per_y) / 2);
  }

  Method method_for(Interpolation interpolation) const {
    const bool only_moves = x.per_x == 1 && x.per_y == 0 && y.per_x == 0 && y.per_y == 1;
    if (only_moves && is_whole(x.offset) && is_whole(y.offset)) return kShift;
    if (interpolation == Interpolation::kBicubic) return kBicubic;
    if (interpolation == Interpolation::kBilinear) return kBilinear;
    return steps_in_fixed_point(x, y, size) ? kNearestInFixedPoint : kNearestInDoubles;
  }

  FixedLine fixed_line(double step_x, double step_y) const {
    const auto fixed = [](double value) {
      return static_cast<uint32_t>(static_cast<int64_t>(std::floor(value * 65536 + 0.5)));
    };
    return {fixed(x.offset + x.per_x * 0.5 + x.per_y * 0.5),
            fixed(y.offset + y.per_x * 0.5 + y.per_y * 0.5), fixed(step_x), fixed(step_y)};
  }
};

}  // namespace ofpipe
