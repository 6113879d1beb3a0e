#include "augment/finisher.h"

#include <algorithm>

#include "plan/draws.h"

namespace ofpipe {
namespace {

enum Filling { kValue, kNoise, kOneNoisyColor };

bool covers(int top, int height, int y) { return y >= top && y < top + height; }

bool is_erased(const ErasedTile& image, int y) {
  return std::any_of(image.erasures.begin(), image.erasures.end(), [=](const Operation& erasure) {
    return covers(erasure.integer(1), erasure.integer(3), y);
  });
}

void write_row(ImageWriter& writer, Tile tile, int y, int place) {
  const uint8_t* const planes[3] = {tile.row(0, y), tile.row(1, y), tile.row(2, y)};
  writer.write_row(place, planes);
}

}  // namespace

void Finisher::write(const Kernels& kernels, const PixelFormat& format, const float* quantiles,
                     const ErasedTile& own, const ErasedTile& other, const Mixture& mixture,
                     uint8_t* out) {
  const int width = own.tile.width, height = own.tile.height;
  format_ = &format, quantiles_ = quantiles;
  pixel_step_ = format.channels_last ? 3 : 1, channel_step_ = format.channels_last ? 1 : width;
  writer_.start(kernels, format, {}, 3, width, height, out);
  PixelFormat floats = format;
  if (format.element == Element::kUint8)
    floats = {format.color, {}, format.channels_last, {1, 1, 1}, {}};
  floats.element = Element::kFloat32, floats.past_cache = false;
  for (Row* row : {&own_, &other_}) {
    uint8_t* const memory = row->memory.reserve(3 * sizeof(float) * width);
    row->writer.start(kernels, floats, {}, 3, width, 1, memory);
    row->values = reinterpret_cast<float*>(memory);
  }

  const bool blends = mixture.own_share != 1;
  const int runs = format.channels_last ? 1 : 3, run_length = pixel_step_ * width;
  for (int y = 0; y < height; ++y) {
    const bool is_cut = covers(mixture.y, mixture.height, y);
    if (!blends && !is_cut && !is_erased(own, y)) {
      write_row(writer_, own.tile, y, y);
      continue;
    }
    compute(own, y, own_);
    if (blends || is_cut) compute(other, y, other_);
    for (size_t run = 0; run < static_cast<size_t>(runs); ++run) {
      float* const first = own_.values + run * run_length;
      const float* const second = blends || is_cut ? other_.values + run * run_length : first;
      if (is_cut) {
        std::copy_n(second + pixel_step_ * mixture.x, pixel_step_ * mixture.width,
                    first + pixel_step_ * mixture.x);
      }
      const WeightedRows rows = {first, second, static_cast<float>(mixture.own_share),
                                 static_cast<float>(1 - mixture.own_share)};
      kernels.mix_rows(rows, run_length, format.element, format.past_cache,
                       out + (run * height + y) * run_length * element_size(format.element));
    }
  }
  writer_.finish();
}

void Finisher::compute(const ErasedTile& image, int y, Row& row) const {
  write_row(row.writer, image.tile, y, 0);
  for (const Operation& erasure : image.erasures) {
    if (covers(erasure.integer(1), erasure.integer(3), y)) erase(erasure, y, row.values);
  }
}

void Finisher::erase(const Operation& erasure, int y, float* values) const {
  const int width = erasure.integer(2), filling = erasure.integer(4);
  const uint64_t key = filling == kValue ? 0 : static_cast<uint64_t>(erasure.arguments[5]);
  const uint64_t first = static_cast<uint64_t>(y - erasure.integer(1)) * width;
  const bool in_levels = format_->element == Element::kUint8;
  float color[3];
  for (int c = 0; c < 3; ++c) color[c] = static_cast<float>(erasure.arguments[5 + c]);
  values += erasure.integer(0) * pixel_step_;
  for (int x = 0; x < width; ++x, values += pixel_step_) {
    if (filling == kNoise || (filling == kOneNoisyColor && x == 0)) {
      const uint64_t word = Draws(key, filling == kNoise ? first + x : 0).word();
      for (int c = 0; c < 3; ++c) {
        const float noise = quantiles_[word >> 16 * c & (kQuantiles - 1)];
        color[c] = in_levels ? (noise - format_->bias[c]) / format_->scale[c] : noise;
      }
    }
    for (int c = 0; c < 3; ++c) values[c * channel_step_] = color[c];
  }
}

}  // namespace ofpipe
