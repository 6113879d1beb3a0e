#include "pixels/resampler.h"

#include <algorithm>

namespace ofpipe {
namespace {

// Copies a row to `out`, with `before` and `after` repeats of its end pixels around it.
void pad_row(const PixelGrid& image, int y, int before, int after, uint8_t* out) {
  const ptrdiff_t channels = image.channels, size = image.width * channels;
  std::memcpy(out, image.pixels + y * size, size);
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

std::optional<SampleTaps> Resampler::pack(const TapTable& across, int channels) {
  constexpr int kGroup = SampleTaps::kGroup;
  if (across.taps > SampleTaps::kMostTaps) return {};
  const int groups = ceil_div(across.outputs * channels, kGroup);
  starts_.resize(2 * size_t{1} * groups);
  uint8_t* const memory =
      sample_taps_.reserve(sizeof(SampleTaps::Tap) * (groups * size_t{1} * across.taps + 1));
  auto* const taps =
      reinterpret_cast<SampleTaps::Tap*>(memory + -reinterpret_cast<uintptr_t>(memory) % 64);
  for (int four = 0, output = 0, channel = 0; four < 2 * groups; ++four) {
    const int start = starts_[four] = across.first(output) * channels;
    SampleTaps::Tap* const own = taps + ptrdiff_t{four / 2} * across.taps;
    for (int i = four % 2 * 4; i < four % 2 * 4 + 4; ++i) {
      const int place = across.first(output) * channels + channel - start;
      if (place < 0 || place + (across.taps - 1) * channels > 15) return {};
      for (int t = 0; t < across.taps; ++t) {
        own[t].bytes[i] = SampleTaps::kZeros + place + t * channels;
        own[t].weights[i] = across.weight(output, t);
      }
      if (++channel == channels) channel = 0, output = std::min(output + 1, across.outputs - 1);
    }
  }
  return SampleTaps{groups, across.taps, starts_.data(), taps};
}

void Resampler::run(const Kernels& kernels, const PixelGrid& image, const TapTable& across,
                    const TapTable& down, Rounding rounding, uint8_t* out) {
  const auto samples = pack(across, image.channels);
  const PixelTaps columns = samples ? PixelTaps{} : spread(across, image.channels);
  int before = 0, after = 0;  // how far weights other than zero reach outside the row
  for (int i = 0; i < across.outputs; ++i) {
    int taps = across.taps;
    while (taps > 0 && across.weight(i, taps - 1) == 0) --taps;
    before = std::max(before, -across.first(i));
    after = std::max(after, across.first(i) + taps - image.width);
  }
  const size_t row_size = size_t{1} * image.width * image.channels;
  const size_t edge = size_t{1} * across.taps * image.channels;
  uint8_t* const source = source_.reserve(row_size + 2 * edge) + edge;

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
        const uint8_t* pixels = image.pixels + row * row_size;
        prefetch(pixels, row_size, row_size);
        // Kernels read past a row's end, which is harmless within the image.
        if (before + after > 0 || (image.height - 1 - row) * row_size < edge + kWidestVector) {
          pad_row(image, row, before, after, source), pixels = source;
        }
        samples ? kernels.sum_samples(*samples, pixels, ring + slot * pitch)
                : kernels.sum_pixels(columns, pixels, ring + slot * pitch);
        held_[slot] = row;
      }
      rows_[used] = ring + slot * pitch;
      row_weights_[used++] = down.weight(y, t);
    }
    const bool has_room = int64_t{down.outputs - 1 - y} * count >= kWidestVector;
    kernels.sum_rows(rows_.data(), row_weights_.data(), used, rounding, count,
                     has_room ? out : result);
    if (!has_room) std::memcpy(out, result, count);
    prefetch(out, count, count);
  }
}

}  // namespace ofpipe
