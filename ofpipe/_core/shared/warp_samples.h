// How a warp gets one pixel from its source.
#pragma once

#include "shared/basics.h"

namespace ofpipe {

// A word for each pixel, with red lowest, within a margin that repeats the edges.
struct PackedImage {
  static constexpr int kMargin = 2;
  // What pack_pixels puts in the spare byte. Above a sample, it makes the float 2^23 + sample.
  static constexpr uint8_t kExponent = 0x4B;

  const uint32_t* pixels;  // the margin's corner
  int stride, width, height;
};

// One coordinate in the source, from those in the output. It takes doubles, or vectors of them.
struct Mapping {
  double per_x, per_y, offset;

  template <class Doubles>
  [[gnu::always_inline]] Doubles at(Doubles x, double y) const {
    return per_x * x + per_y * y + offset;
  }

  double at_centre(int x, int y) const { return at(x + 0.5, y + 0.5); }
};

// The pixels of a warp's row from `column` on. Their centres all fall within the source.
struct Line {
  Mapping x, y;
  int column, row;
  bool on_columns, on_rows;  // they fall on the source's centres, along that axis
};

// Where a row of a warp lies from the image's own corner, with 16 bits of fraction, in two's
// complement.
struct FixedLine {
  uint32_t x, y, step_x, step_y;
};

namespace sampling {

// At a place on a FixedLine.
inline uint32_t nearest(const PackedImage& image, uint32_t fixed_x, uint32_t fixed_y,
                        uint32_t fill) {
  const uint32_t* const origin = image.pixels + PackedImage::kMargin * (image.stride + 1);
  const int x = fixed_x >> 16, y = fixed_y >> 16;  // a negative one comes out too large
  return x < image.width && y < image.height ? origin[y * image.stride + x] : fill;
}

// The curve through 2 or 4 taps, at a `fraction` of the way between the middle two. Results are cut
// to whole numbers, so each step has to round as Pillow's does. Its cubic for warps has a = -1.
[[gnu::always_inline]] inline double curve(const double (&taps)[2], double fraction) {
  return taps[0] + (taps[1] - taps[0]) * fraction;
}

[[gnu::always_inline]] inline double curve(const double (&taps)[4], double fraction) {
  const double fall = taps[0] - taps[1];
  const double linear = taps[2] - taps[0], square = 2 * fall + taps[2] - taps[3];
  const double cube = taps[3] - (fall + taps[2]);
  return taps[1] + fraction * (linear + fraction * (square + fraction * cube));
}

// The taps around a place within the image; bilinear with 2 a side, and bicubic with 4.
template <int kTaps>
struct Neighbours {
  const uint32_t* corner;
  int stride;
  double across, down;

  [[gnu::always_inline]] Neighbours(const PackedImage& image, double x, double y)
      : stride(image.stride) {
    // From -0.5 on, and so these are the floors.
    const int column = x < 0.5 ? -1 : static_cast<int>(x - 0.5);
    const int row = y < 0.5 ? -1 : static_cast<int>(y - 0.5);
    across = x - 0.5 - column, down = y - 0.5 - row;
    constexpr int kShift = PackedImage::kMargin + 1 - kTaps / 2;
    corner = image.pixels + (row + kShift) * stride + column + kShift;
  }

  [[gnu::always_inline]] uint32_t sample(int channel) const {
    double rows[kTaps];
    for (int r = 0; r < kTaps; ++r) {
      double taps[kTaps];
      for (int t = 0; t < kTaps; ++t) taps[t] = corner[r * stride + t] >> 8 * channel & 255;
      rows[r] = curve(taps, across);
    }
    const int level = static_cast<int>(curve(rows, down));
    return level < 0 ? 0 : level > 255 ? 255 : level;
  }
};

template <int kTaps>
[[gnu::always_inline]] inline uint32_t interpolated(const PackedImage& image, double x, double y) {
  const Neighbours<kTaps> taps(image, x, y);
  return taps.sample(0) | taps.sample(1) << 8 | taps.sample(2) << 16;
}

}  // namespace sampling

}  // namespace ofpipe
