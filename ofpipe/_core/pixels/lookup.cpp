#include "pixels/lookup.h"

namespace ofpipe {
namespace {

template <class Value, int kChannels>
void look_up_as(const PixelGrid image, const Selection selection, const void* table_memory,
                bool channels_last, void* target) {
  const Value* __restrict const tables = static_cast<const Value*>(table_memory);
  Value* __restrict out = static_cast<Value*>(target);
  const ptrdiff_t pixel_step = channels_last ? kChannels : 1;
  const ptrdiff_t channel_step = channels_last ? 1 : ptrdiff_t{selection.width} * selection.height;
  for (int y = 0; y < selection.height; ++y) {
    const uint8_t* const row =
        image.pixels + ptrdiff_t{selection.rows[y]} * image.width * kChannels;
    for (int x = 0; x < selection.width; ++x, out += pixel_step) {
      const uint8_t* const pixel = row + ptrdiff_t{selection.columns[x]} * kChannels;
      for (int c = 0; c < kChannels; ++c) out[c * channel_step] = tables[256 * c + pixel[c]];
    }
  }
}

}  // namespace

void look_up(const PixelGrid& image, const Selection& selection, const void* tables,
             size_t value_size, bool channels_last, void* out) {
  const auto gray = value_size == 4 ? look_up_as<uint32_t, 1> : look_up_as<uint16_t, 1>;
  const auto color = value_size == 4 ? look_up_as<uint32_t, 3> : look_up_as<uint16_t, 3>;
  (image.channels == 1 ? gray : color)(image, selection, tables, channels_last, out);
}

}  // namespace ofpipe
