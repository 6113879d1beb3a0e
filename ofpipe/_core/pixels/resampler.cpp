#include "pixels/resampler.h"

#include <algorithm>

namespace ofpipe {
namespace {

// Copies a row to `out`, with `before` and `after` repeats of its end pixels around it.
void pad_row(const PixelGrid& image, int y, int before, int after, uint8_t* out) {
  const ptrdiff_t channels = image.channels, size = image.width * channels;
  std::memcpy(out, image.pixels + y * size, size);
  prefetch(image.pixels, (y + 1) * size, size);
  for (ptrdiff_t i = -1; i >= -before * channels; --i) out[i] = out[i + channels];
  for (ptrdiff_t i = size; i < size + after * channels; ++i) out[i] = out[i - channels];
}

}  // namespace

PixelTaps Resampler::spread(const TapTable& across, int channels) {
  constexpr size_t kLanes = PixelTaps::kMostChannels, kGroup = PixelTaps::kGroup;
  const size_t padded = round_up<size_t>(across.outputs, kGroup), taps = across.taps;
  starts_.resize(padded);
  column_weights_.resize(padded * taps * kLanes);
  for (size_t i = 0; i < padded; ++i) {
    const int output = std::min(static_cast<int>(i), across.outputs - 1);
    starts_[i] = across.first(output) * channels;
    for (int t = 0; t < across.taps; ++t) {
      float* const lanes =
          &column_weights_[((i / kGroup * taps + t) * kGroup + i % kGroup) * kLanes];
      std::fill_n(lanes, kLanes, across.weight(output, t));
    }
  }
  return {across.outputs, across.taps, channels, starts_.data(), column_weights_.data()};
}

void Resampler::run(const Kernels& kernels, const PixelGrid& image, const TapTable& across,
                    const TapTable& down, Rounding rounding, uint8_t* out) {
  const PixelTaps columns = spread(across, image.channels);
  int before = 0, after = 0;  // how far weights other than zero reach outside the row
  for (int i = 0; i < across.outputs; ++i) {
    int taps = across.taps;
    while (taps > 0 && across.weight(i, taps - 1) == 0) --taps;
    before = std::max(before, -across.first(i));
    after = std::max(after, across.first(i) + taps - image.width);
  }
  const size_t edge = size_t{1} * across.taps * image.channels;
  uint8_t* const source =
      source_.reserve(size_t{1} * image.width * image.channels + 2 * edge) + edge;

  // A ring of source rows that have their new width already.
  const int count = across.outputs * image.channels;
  const size_t pitch =
      round_up<size_t>(count + PixelTaps::kGroup * PixelTaps::kMostChannels, kWidestVector);
  float* const ring = reinterpret_cast<float*>(ring_.reserve(down.taps * pitch * sizeof(float)));
  uint8_t* const result = result_.reserve(count);
  held_.assign(down.taps, -1);
  rows_.resize(down.taps);
  row_weights_.resize(down.taps);

  for (int y = 0; y < down.outputs; ++y, out += count) {
    int used = 0;
    for (int t = 0; t < down.taps; ++t) {
      if (down.weight(y, t) == 0) continue;
      const int row = std::clamp(down.first(y) + t, 0, image.height - 1), slot = row % down.taps;
      if (held_[slot] != row) {
        pad_row(image, row, before, after, source);
        kernels.sum_pixels(columns, source, ring + slot * pitch);
        held_[slot] = row;
      }
      rows_[used] = ring + slot * pitch;
      row_weights_[used++] = down.weight(y, t);
    }
    kernels.sum_rows(rows_.data(), row_weights_.data(), used, rounding, count, result);
    std::memcpy(out, result, count);
    prefetch(out, count, count);
  }
}

}  // namespace ofpipe
