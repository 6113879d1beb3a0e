#include "png/alpha.h"

#include <array>

namespace ofpipe {
namespace {

// The twin of `_has_contrast` in ofpipe/_backends/image_files/drawings.py.
bool has_contrast(const Kernels& kernels, PngDecoder& png) {
  constexpr int kNear = 48;
  constexpr int kGlances[][2] = {{2, 2}, {5, 2}, {4, 3}, {3, 4}, {4, 4}, {2, 5}, {5, 5}, {6, 6}};
  const int width = png.header().width, height = png.header().height;
  if (!png.start({width, height})) return false;
  const auto color_at = [&](int x, int y) {
    uint8_t samples[3][kWidestVector];
    uint8_t* const planes[3] = {samples[0], samples[1], samples[2]};
    unpack(kernels, png.packing(), png.row(y), x, 1, planes);
    const int step = png.packing().components / 3;
    return std::array<int, 3>{samples[0][0], samples[step][0], samples[2 * step][0]};
  };
  const auto corner = color_at(0, 0);
  int differing = 0;
  for (const auto& [x, y] : kGlances) {
    const auto color = color_at(x * width / 8, y * height / 8);
    int squares = 0;
    for (int c = 0; c < 3; ++c) squares += (color[c] - corner[c]) * (color[c] - corner[c]);
    if (squares > kNear * kNear && ++differing == 2) return true;
  }
  return false;
}

bool is_opaque(PngDecoder& png) {
  const PngHeader& header = png.header();
  if (!header.has_alpha() || !png.start(header)) return false;
  const int size = header.width * header.samples;
  const uint32_t alphas = header.samples == 4 ? 0xFF000000 : 0xFF00FF00;
  for (int y = 0; y < header.height; ++y) {
    const uint8_t* const row = png.row(y);
    uint32_t common = alphas;
    for (int i = 0; i + 4 <= size; i += 4) common &= load<uint32_t>(row + i);
    if (common != alphas || row[size - 1] != 255) return false;
  }
  return true;
}

}  // namespace

bool needs_no_conversion(const Kernels& kernels, PngDecoder& png, bool has_background) {
  const PngHeader& header = png.header();
  if (header.depth > 8) return false;
  if (!header.has_alpha() && !header.has_transparent_colors) return true;
  return (!has_background && has_contrast(kernels, png)) || is_opaque(png);
}

}  // namespace ofpipe
