#include "augment/blurs.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "shared/frames.h"

namespace ofpipe {

SymmetricTaps gaussian_taps(double sigma, int reach, std::vector<int16_t>& weights) {
  const auto density = [=](int t) { return t ? std::exp(-0.5 * (t / sigma) * (t / sigma)) : 0.5; };
  double total = 0, outer = 0;
  for (int t = reach; t >= 0; --t) total += density(t);
  weights.resize(reach + 1);
  // Rounding the running sum keeps the total exact.
  for (int t = reach, given = 0; t >= 0; given += weights[t--]) {
    outer += density(t);
    weights[t] = static_cast<int16_t>(std::lround(outer / total * SymmetricTaps::kHalf) - given);
  }
  while (reach > 0 && weights[reach] == 0) --reach;
  return {weights.data(), reach};
}

// The box with soft ends whose three passes have that deviation (Gwosdek and others, 2011). It is
// in floats where Pillow has floats, since the last bit of a weight can decide a rounding.
BoxTaps box_taps(float sigma) {
  const float variance = sigma * sigma / 3;
  const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                     (6 * (variance - (whole + 1) * (whole + 1)));
  const float radius = std::max(whole + part, 0.f);
  const int reach = static_cast<int>(radius);
  const int inner = static_cast<int>(BoxTaps::kOne / (2 * radius + 1));
  return {reach, inner, std::max(BoxTaps::kOne - (2 * reach + 1) * inner, 0) / 2};
}

void gaussian_blur(const Kernels& kernels, double sigma, Size reach, Tile tile, int planes,
                   Scratch& scratch) {
  thread_local std::vector<int16_t> weights[2];
  const SymmetricTaps across = gaussian_taps(sigma, reach.width, weights[0]);
  const SymmetricTaps down = gaussian_taps(sigma, reach.height, weights[1]);
  if (across.reach == 0 && down.reach == 0) return;
  constexpr int kStrip = 16;  // rows, so that their sums stay in the nearest cache
  const ptrdiff_t width = tile.width, margin = round_up(across.reach, 16);
  const ptrdiff_t stride = round_up(tile.width, kWidestVector) + 2 * margin;
  const size_t sums_size = kStrip * stride * sizeof(int16_t), above = down.reach * width;
  uint8_t* const memory = scratch.reserve(sums_size + tile.area() + 2 * above);
  int16_t* const sums = reinterpret_cast<int16_t*>(memory) + margin;
  uint8_t* const plane = memory + sums_size + above;
  const auto reflected = [](int i, int length) { return source_of(i, length, Padding::kReflect); };
  int mirrored[Operation::kMostBlur];  // how far inside each place outside of a row lies
  for (int t = 0; t < across.reach; ++t) mirrored[t] = reflected(-1 - t, tile.width);
  for (int c = 0; c < planes; ++c) {
    std::memcpy(plane, tile.plane(c), tile.area());
    for (int t = 1; t <= down.reach; ++t) {
      for (const int y : {-t, tile.height - 1 + t}) {
        std::memcpy(plane + y * width, tile.row(c, reflected(y, tile.height)), width);
      }
    }
    for (int top = 0; top < tile.height; top += kStrip) {
      const int rows = std::min(kStrip, tile.height - top);
      kernels.blur_down(plane + top * width, down, tile.width, rows, sums, stride);
      for (int t = 0; t < across.reach; ++t) {
        for (int16_t* row = sums; row < sums + rows * stride; row += stride) {
          row[-1 - t] = row[mirrored[t]], row[width + t] = row[width - 1 - mirrored[t]];
        }
      }
      kernels.blur_across(sums, stride, across, tile.width, rows, tile.row(c, top));
    }
  }
}

void box_blur(const Kernels& kernels, float sigma, Tile tile, int planes, Scratch& scratch) {
  const BoxTaps taps = box_taps(sigma);
  const int margin = taps.reach + 1;
  const Size padded = {tile.width + 2 * margin, tile.height + 2 * margin};
  const size_t stride = padded.width, size = round_up<size_t>(padded.area(), 64) + 64;
  const size_t above = margin * stride, count = tile.height * stride;
  uint8_t* from = scratch.reserve(2 * size) + above;
  uint8_t* to = from + size;
  for (int c = 0; c < planes; ++c) {
    for (int y = 0; y < tile.height; ++y) {
      std::memcpy(from + y * stride + margin, tile.row(c, y), tile.width);
    }
    for (int pass = 0; pass < 3; ++pass, std::swap(from, to)) {
      for (int x = 1; x <= margin; ++x) {
        for (uint8_t* row = from + margin; row < from + count; row += stride) {
          row[-x] = row[0], row[tile.width - 1 + x] = row[tile.width - 1];
        }
      }
      kernels.box_blur(from, 1, taps, count, to);
    }
    for (int pass = 0; pass < 3; ++pass, std::swap(from, to)) {
      for (size_t offset = 0; offset < above; offset += stride) {
        std::memcpy(from - above + offset, from, stride);
        std::memcpy(from + count + offset, from + count - stride, stride);
      }
      kernels.box_blur(from, stride, taps, count, to);
    }
    for (int y = 0; y < tile.height; ++y) {
      std::memcpy(tile.row(c, y), from + y * stride + margin, tile.width);
    }
  }
}

}  // namespace ofpipe
