#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

template <int kTaps>
void interpolate(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  for (int i = 0; i < count; ++i) {
    const uint32_t pixel =
        sampling::interpolated<kTaps>(image, line.x.at_centre(line.column + i, line.row),
                                      line.y.at_centre(line.column + i, line.row));
    red[i] = pixel & 255, green[i] = pixel >> 8 & 255, blue[i] = pixel >> 16 & 255;
  }
}

}  // namespace

void pack_pixels(const uint8_t* const* rgb, int count, uint32_t* out) {
  const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  for (int i = 0; i < count; ++i) {
    out[i] = red[i] | green[i] << 8 | blue[i] << 16 | PackedImage::kExponent << 24;
  }
}

void warp_nearest(PackedImage image, FixedLine line, uint32_t fill, int count,
                  uint8_t* const* rgb) {
  uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  for (int i = 0; i < count; ++i, line.x += line.step_x, line.y += line.step_y) {
    const uint32_t pixel = sampling::nearest(image, line.x, line.y, fill);
    red[i] = pixel & 255, green[i] = pixel >> 8 & 255, blue[i] = pixel >> 16 & 255;
  }
}

void warp_bilinear(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  interpolate<2>(image, line, count, rgb);
}

void warp_bicubic(PackedImage image, Line line, int count, uint8_t* const* rgb) {
  interpolate<4>(image, line, count, rgb);
}

}  // namespace ofpipe::portable
