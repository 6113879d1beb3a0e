#include <algorithm>
#include <array>

#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

constexpr int kBits = Line::kFractionBits, kOne = 1 << kBits;

struct Place {
  const uint32_t* pixel;  // above and to the left
  int x, y;               // the fractions past it
};

Place place_of(const PackedImage& image, const Line& line, int i) {
  const auto fixed = [=](float start, float step, int length) {
    const float least = PackedImage::kMargin - 0.5f, most = least + static_cast<float>(length);
    return static_cast<int>(std::clamp(start + static_cast<float>(i) * step, least, most) * kOne +
                            0.5f);
  };
  const int x = fixed(line.x, line.step_x, image.width),
            y = fixed(line.y, line.step_y, image.height);
  return {image.pixels + (y >> kBits) * image.stride + (x >> kBits), x % kOne, y % kOne};
}

int product(int a, int b) { return (a * b + kOne / 2) >> kBits; }

int channel(uint32_t pixel, int c) { return pixel >> 8 * c & 255; }

// Pillow's cubic for warps, which has a = -1. The weights sum to exactly one.
std::array<int, 4> cubic_weights(int fraction) {
  const int both = product(fraction, kOne - fraction), last = product(fraction, both);
  return {last - both, kOne - fraction + both - last, fraction + last, -last};
}

uint8_t clipped(int value) { return static_cast<uint8_t>(std::clamp(value, 0, 255)); }

}  // namespace

void pack_pixels(const uint8_t* const* rgb, int count, uint32_t* out) {
  const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  for (int i = 0; i < count; ++i) out[i] = red[i] | green[i] << 8 | blue[i] << 16;
}

void warp_nearest(PackedImage image, FixedLine line, uint32_t fill, int count,
                  uint8_t* const* rgb) {
  uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  const uint32_t* const origin = image.pixels + PackedImage::kMargin * (image.stride + 1);
  for (int i = 0; i < count; ++i, line.x += line.step_x, line.y += line.step_y) {
    const int x = line.x >> 16, y = line.y >> 16;  // a negative one comes out too large
    const uint32_t pixel =
        x < image.width && y < image.height ? origin[y * image.stride + x] : fill;
    red[i] = pixel & 255, green[i] = pixel >> 8 & 255, blue[i] = pixel >> 16 & 255;
  }
}

void warp_bilinear(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  uint8_t* const out[3] = {rgb[0], rgb[1], rgb[2]};
  for (int i = 0; i < count; ++i) {
    const auto [pixel, x, y] = place_of(image, line, i);
    const uint32_t corners[4] = {pixel[0], pixel[1], pixel[image.stride], pixel[image.stride + 1]};
    const int both = product(x, y), weights[4] = {kOne - x - y + both, x - both, y - both, both};
    for (int c = 0; c < 3; ++c) {
      int sum = 0;
      for (int t = 0; t < 4; ++t) sum += channel(corners[t], c) * weights[t];
      out[c][i] = clipped(sum >> kBits);
    }
  }
}

void warp_bicubic(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  uint8_t* const out[3] = {rgb[0], rgb[1], rgb[2]};
  for (int i = 0; i < count; ++i) {
    const auto [pixel, x, y] = place_of(image, line, i);
    const auto across = cubic_weights(x), down = cubic_weights(y);
    int sums[3] = {kOne / 2, kOne / 2, kOne / 2};  // makes up for the bits that each row drops
    for (int row = 0; row < 4; ++row) {
      const uint32_t* const taps = pixel + (row - 1) * image.stride - 1;
      for (int c = 0; c < 3; ++c) {
        int sum = 0;
        for (int t = 0; t < 4; ++t) sum += channel(taps[t], c) * across[t];
        sums[c] += (sum >> 8) * down[row];
      }
    }
    for (int c = 0; c < 3; ++c) out[c][i] = clipped(sums[c] >> (2 * kBits - 8));
  }
}

}  // namespace ofpipe::portable
