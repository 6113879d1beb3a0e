// How a warp gets one pixel from its source.
#pragma once

#include <algorithm>

#include "shared/adjust.h"

namespace ofpipe {

// A word for each pixel, with red lowest, within a margin that repeats the edges.
struct PackedImage {
  static constexpr int kMargin = 2;

  const uint32_t* pixels;  // the margin's corner
  int stride, width, height;
};

// Where a row of a warp lies in a PackedImage, counted from the centre of the margin's corner.
struct Line {
  static constexpr int kFractionBits = 14;

  float x, y, step_x, step_y;
};

// The same from the image's own corner, with 16 bits of fraction, in two's complement.
struct FixedLine {
  uint32_t x, y, step_x, step_y;
};

namespace sampling {

constexpr int kBits = Line::kFractionBits, kOne = 1 << kBits;

struct Place {
  const uint32_t* pixel;  // above and to the left
  int x, y;               // the fractions past it
};

inline Place place_of(const PackedImage& image, const Line& line, int i) {
  const auto fixed = [=](float start, float step, int length) {
    const float least = PackedImage::kMargin - 0.5f, most = least + static_cast<float>(length);
    return static_cast<int>(std::clamp(start + static_cast<float>(i) * step, least, most) * kOne +
                            0.5f);
  };
  const int x = fixed(line.x, line.step_x, image.width),
            y = fixed(line.y, line.step_y, image.height);
  return {image.pixels + (y >> kBits) * image.stride + (x >> kBits), x % kOne, y % kOne};
}

inline int product(int a, int b) { return (a * b + kOne / 2) >> kBits; }

inline int channel(uint32_t pixel, int c) { return pixel >> 8 * c & 255; }

struct CubicWeights {
  int of[4];
};

// Pillow's cubic for warps, which has a = -1. The weights sum to exactly one.
inline CubicWeights cubic_weights(int fraction) {
  const int both = product(fraction, kOne - fraction), last = product(fraction, both);
  return {{last - both, kOne - fraction + both - last, fraction + last, -last}};
}

// At a place on a FixedLine.
inline uint32_t nearest(const PackedImage& image, uint32_t fixed_x, uint32_t fixed_y,
                        uint32_t fill) {
  const uint32_t* const origin = image.pixels + PackedImage::kMargin * (image.stride + 1);
  const int x = fixed_x >> 16, y = fixed_y >> 16;  // a negative one comes out too large
  return x < image.width && y < image.height ? origin[y * image.stride + x] : fill;
}

// These two call put(channel, sample) for the line's pixel i.
template <class Put>
[[gnu::always_inline]] inline void bilinear(const PackedImage& image, const Line& line, int i,
                                            Put put) {
  const auto [pixel, x, y] = place_of(image, line, i);
  const uint32_t corners[4] = {pixel[0], pixel[1], pixel[image.stride], pixel[image.stride + 1]};
  const int both = product(x, y), weights[4] = {kOne - x - y + both, x - both, y - both, both};
  for (int c = 0; c < 3; ++c) {
    int sum = 0;
    for (int t = 0; t < 4; ++t) sum += channel(corners[t], c) * weights[t];
    put(c, clipped(sum >> kBits));
  }
}

template <class Put>
[[gnu::always_inline]] inline void bicubic(const PackedImage& image, const Line& line, int i,
                                           Put put) {
  const auto [pixel, x, y] = place_of(image, line, i);
  const auto across = cubic_weights(x), down = cubic_weights(y);
  int sums[3] = {kOne / 2, kOne / 2, kOne / 2};  // makes up for the bits that each row drops
  for (int row = 0; row < 4; ++row) {
    const uint32_t* const taps = pixel + (row - 1) * image.stride - 1;
    for (int c = 0; c < 3; ++c) {
      int sum = 0;
      for (int t = 0; t < 4; ++t) sum += channel(taps[t], c) * across.of[t];
      sums[c] += (sum >> 8) * down.of[row];
    }
  }
  for (int c = 0; c < 3; ++c) put(c, clipped(sums[c] >> (2 * kBits - 8)));
}

}  // namespace sampling

}  // namespace ofpipe
