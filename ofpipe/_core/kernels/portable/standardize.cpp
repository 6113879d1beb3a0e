#include "kernels/levels.h"

namespace ofpipe::portable {

void standardize(const PixelGrid& image, const Selection& selection, const Standardization& shared,
                 float* out) {
  const Standardization how = shared;  // a copy, which the stores below cannot alias
  const ptrdiff_t channels = image.channels, pixel_step = how.channels_last ? channels : 1;
  const ptrdiff_t channel_step =
      how.channels_last ? 1 : ptrdiff_t{selection.width} * selection.height;
  for (int y = 0; y < selection.height; ++y, out += selection.width * pixel_step) {
    const uint8_t* const row = image.pixels + selection.rows[y] * channels * image.width;
    for (int c = 0; c < channels; ++c) {
      for (int x = 0; x < selection.width; ++x) {
        const uint8_t sample = row[selection.columns[x] * channels + c];
        out[c * channel_step + x * pixel_step] = (sample - how.mean[c]) * how.scale[c];
      }
    }
  }
}

}  // namespace ofpipe::portable
