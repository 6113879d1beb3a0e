#include "augment/warps.h"

#include <algorithm>
#include <cmath>

#include "augment/frames.h"
#include "pixels/filter.h"

namespace ofpipe {
namespace {

// One coordinate in the source, from those in the output.
struct Mapping {
  double per_x, per_y, offset;

  double at(double x, double y) const { return per_x * x + per_y * y + offset; }
  double at_centre(int x, int y) const { return at(x + 0.5, y + 0.5); }
};

// Follows, from row to row, the columns whose centres fall within the source along one axis.
class InsideColumns {
 public:
  InsideColumns(Mapping mapping, int length, int width)
      : mapping_(mapping), length_(length), width_(width) {}

  void narrow(int y, int& begin, int& end) {
    const bool rises = mapping_.per_x >= 0;
    begin = std::max(begin, crossing(y, rises ? 0 : length_, rises, begin_));
    end = std::min(end, crossing(y, rises ? length_ : 0, rises, end_));
  }

 private:
  int crossing(int y, int limit, bool rises, int& x) const {
    const auto is_before = [&](int i) { return (mapping_.at_centre(i, y) < limit) == rises; };
    while (x < width_ && is_before(x)) ++x;
    while (x > 0 && !is_before(x - 1)) --x;
    return x;
  }

  Mapping mapping_;
  int length_, width_, begin_ = 0, end_ = 0;
};

// A word for each pixel, so that one load fetches the neighbours of all three channels.
PackedImage packed(const Kernels& kernels, Tile tile, Scratch& scratch) {
  constexpr int kMargin = PackedImage::kMargin;
  const int stride = tile.width + 2 * kMargin;
  const size_t row_size = sizeof(uint32_t) * stride;
  auto* const pixels =
      reinterpret_cast<uint32_t*>(scratch.reserve(row_size * (tile.height + 2 * kMargin)));
  const auto row = [&](int y) { return pixels + static_cast<size_t>(y + kMargin) * stride; };
  for (int y = 0; y < tile.height; ++y) {
    const uint8_t* const planes[3] = {tile.row(0, y), tile.row(1, y), tile.row(2, y)};
    uint32_t* const inner = row(y) + kMargin;
    kernels.pack_pixels(planes, tile.width, inner);
    std::fill_n(row(y), kMargin, inner[0]);
    std::fill_n(inner + tile.width, kMargin, inner[tile.width - 1]);
  }
  for (int i = 1; i <= kMargin; ++i) {
    std::memcpy(row(-i), row(0), row_size);
    std::memcpy(row(tile.height - 1 + i), row(tile.height - 1), row_size);
  }
  return {pixels, stride, tile.width, tile.height};
}

void fill_with(uint32_t color, Tile tile) {
  for (int c = 0; c < 3; ++c) std::memset(tile.plane(c), color >> 8 * c & 255, tile.area());
}

// Pillow steps in fixed point, unless it only scales or the coordinates grow too large for that.
bool steps_in_fixed_point(Mapping x, Mapping y, Size size) {
  for (const Mapping& mapping : {x, y}) {
    for (const int column : {0, size.width}) {
      for (const int row : {0, size.height}) {
        if (std::abs(mapping.at(column, row)) >= 32768) return false;
      }
    }
  }
  return x.per_y != 0 || y.per_x != 0;
}

void nearest_in_fixed_point(const Kernels& kernels, Mapping x, Mapping y, uint32_t fill, Tile in,
                            Tile out, Scratch& scratch) {
  const auto fixed = [](double value) {
    return static_cast<uint32_t>(static_cast<int64_t>(std::floor(value * 65536 + 0.5)));
  };
  const PackedImage image = packed(kernels, in, scratch);
  FixedLine line = {fixed(x.offset + x.per_x * 0.5 + x.per_y * 0.5),
                    fixed(y.offset + y.per_x * 0.5 + y.per_y * 0.5), fixed(x.per_x),
                    fixed(y.per_x)};
  for (int row = 0; row < out.height; ++row, line.x += fixed(x.per_y), line.y += fixed(y.per_y)) {
    uint8_t* const planes[3] = {out.row(0, row), out.row(1, row), out.row(2, row)};
    kernels.warp_nearest(image, line, fill, out.width, planes);
  }
}

// The steps are summed as Pillow sums them, so that ties fall the same way.
void nearest_in_doubles(Mapping x, Mapping y, Tile in, Tile out) {
  double row_x = x.offset + x.per_y * 0.5 + x.per_x * 0.5;
  double row_y = y.offset + y.per_y * 0.5 + y.per_x * 0.5;
  for (int row = 0; row < out.height; ++row, row_x += x.per_y, row_y += y.per_y) {
    double at_x = row_x, at_y = row_y;
    for (int column = 0; column < out.width; ++column, at_x += x.per_x, at_y += y.per_x) {
      if (at_x < 0 || at_x >= in.width || at_y < 0 || at_y >= in.height) continue;
      for (int c = 0; c < 3; ++c) {
        out.row(c, row)[column] = in.row(c, static_cast<int>(at_y))[static_cast<int>(at_x)];
      }
    }
  }
}

void interpolate(const Kernels& kernels, Mapping x, Mapping y, bool is_cubic, Tile in, Tile out,
                 Scratch& scratch) {
  const PackedImage image = packed(kernels, in, scratch);
  InsideColumns across(x, in.width, out.width), down(y, in.height, out.width);
  for (int row = 0; row < out.height; ++row) {
    int begin = 0, end = out.width;
    across.narrow(row, begin, end), down.narrow(row, begin, end);
    if (begin >= end) continue;
    constexpr double kOrigin = PackedImage::kMargin - 0.5;
    const Line line = {static_cast<float>(x.at_centre(begin, row) + kOrigin),
                       static_cast<float>(y.at_centre(begin, row) + kOrigin),
                       static_cast<float>(x.per_x), static_cast<float>(y.per_x)};
    uint8_t* const planes[3] = {out.row(0, row) + begin, out.row(1, row) + begin,
                                out.row(2, row) + begin};
    (is_cubic ? kernels.warp_bicubic : kernels.warp_bilinear)(image, line, end - begin, planes);
  }
}

}  // namespace

void warp(const Kernels& kernels, const Operation& operation, Tile in, Tile out, Scratch& scratch) {
  const double* const matrix = operation.arguments;
  const Mapping x = {matrix[0], matrix[1], matrix[2]}, y = {matrix[3], matrix[4], matrix[5]};
  const auto interpolation = static_cast<Interpolation>(operation.integer(6));
  const auto fill = static_cast<uint32_t>(operation.integer(7));
  const auto is_whole = [](double shift) {
    return shift == std::floor(shift) && std::abs(shift) <= Operation::kMostSide;
  };
  if (x.per_x == 1 && x.per_y == 0 && y.per_x == 0 && y.per_y == 1 && is_whole(x.offset) &&
      is_whole(y.offset)) {
    const Frame frame = {static_cast<int>(x.offset), static_cast<int>(y.offset), in,
                         Padding::kConstant};
    return reframe(in, frame, fill, out);
  }
  if (interpolation == Interpolation::kNearest && steps_in_fixed_point(x, y, in)) {
    return nearest_in_fixed_point(kernels, x, y, fill, in, out, scratch);
  }
  fill_with(fill, out);
  if (interpolation == Interpolation::kNearest) return nearest_in_doubles(x, y, in, out);
  interpolate(kernels, x, y, interpolation == Interpolation::kBicubic, in, out, scratch);
}

}  // namespace ofpipe
