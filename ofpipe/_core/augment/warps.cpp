#include "augment/warps.h"

#include <algorithm>

#include "augment/frames.h"
#include "shared/warp.h"

namespace ofpipe {
namespace {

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

void nearest_in_fixed_point(const Kernels& kernels, const Warp& warp, Tile in, Tile out,
                            Scratch& scratch) {
  const PackedImage image = packed(kernels, in, scratch);
  const FixedLine down = warp.left_column();
  FixedLine line = warp.top_row();
  for (int row = 0; row < out.height; ++row, line.x += down.step_x, line.y += down.step_y) {
    uint8_t* const planes[3] = {out.row(0, row), out.row(1, row), out.row(2, row)};
    kernels.warp_nearest(image, line, warp.fill, out.width, planes);
  }
}

void nearest_in_doubles(Warp warp, Tile in, Tile out) {
  warp.walk_in_doubles(0, 1, [=](int column, int row, int x, int y) {
    for (int c = 0; c < 3; ++c) out.row(c, row)[column] = in.row(c, y)[x];
  });
}

void interpolate(const Kernels& kernels, const Warp& warp, Tile in, Tile out, Scratch& scratch) {
  const PackedImage image = packed(kernels, in, scratch);
  const auto kernel = warp.method == Warp::kBicubic ? kernels.warp_bicubic : kernels.warp_bilinear;
  InsideColumns across(warp.x, in.width, out.width), down(warp.y, in.height, out.width);
  for (int row = 0; row < out.height; ++row) {
    int begin = 0, end = out.width;
    across.narrow(row, begin, end), down.narrow(row, begin, end);
    if (begin >= end) continue;
    uint8_t* const planes[3] = {out.row(0, row) + begin, out.row(1, row) + begin,
                                out.row(2, row) + begin};
    kernel(image, warp.line_from(begin, row), end - begin, planes);
  }
}

}  // namespace

void warp(const Kernels& kernels, const Operation& operation, Tile in, Tile out, Scratch& scratch) {
  const Warp how(operation, in);
  if (how.method == Warp::kShift) return reframe(in, how.frame(), how.fill, out);
  if (how.method == Warp::kNearestInFixedPoint) {
    return nearest_in_fixed_point(kernels, how, in, out, scratch);
  }
  fill_with(how.fill, out);
  if (how.method == Warp::kNearestInDoubles) return nearest_in_doubles(how, in, out);
  interpolate(kernels, how, in, out, scratch);
}

}  // namespace ofpipe
