#include "augment/finisher.h"

#include <algorithm>

#include "pixels/normalization.h"
#include "plan/draws.h"

namespace ofpipe {
namespace {

enum Filling { kValue, kNoise, kOneNoisyColor };

constexpr int kStripLength = 2048;  // samples, so that their floats stay in the nearest cache

struct Rows {
  int begin, end;

  bool empty() const { return begin >= end; }
};

Rows overlap(int top, int rows, int other_top, int other_rows) {
  return {std::max(top, other_top), std::min(top + rows, other_top + other_rows)};
}

// Leaves each sample its own value.
const Normalization kLevels = [] {
  float table[3 * 256];
  for (int i = 0; i < 3 * 256; ++i) table[i] = static_cast<float>(i % 256);
  return normalization_of(table);
}();

}  // namespace

void Finisher::write(const Kernels& kernels, const PixelFormat& format, const float* quantiles,
                     const ErasedTile& own, const ErasedTile& other, const Mixture& mixture,
                     uint8_t* out) {
  kernels_ = &kernels, format_ = &format, quantiles_ = quantiles;
  channels_ = format.channels_last ? format.channels() : 1,
  row_length_ = channels_ * own.tile.width;
  const int height = own.tile.height, most_rows = std::max(kStripLength / row_length_, 1);
  const bool in_levels = format.element == Element::kUint8;
  for (int plane = 0; plane < format.channels() / channels_; ++plane) {
    values_ = row_values(in_levels ? kLevels : format.normalization, plane, channels_ == 3);
    for (int top = 0; top < height; top += most_rows) {
      const size_t offset = (static_cast<size_t>(plane) * height + top) * row_length_;
      write_strip({plane, top, std::min(most_rows, height - top)}, own, other, mixture,
                  out + offset * element_size(format.element));
    }
  }
  kernels.finish_writes();
}

void Finisher::write_strip(Strip strip, const ErasedTile& own, const ErasedTile& other,
                           const Mixture& mixture, uint8_t* out) {
  const int count = strip.rows * row_length_;
  const size_t room = round_up(std::max(kStripLength, row_length_), 64);
  uint8_t* const bytes = memory_.reserve(2 * room * (1 + sizeof(float)));
  const auto is_erased = [&](const ErasedTile& image) {
    return std::any_of(image.erasures.begin(), image.erasures.end(), [&](const Operation& box) {
      return !overlap(strip.top, strip.rows, box.integer(1), box.integer(3)).empty();
    });
  };
  const Rows cut = overlap(strip.top, strip.rows, mixture.y, mixture.height);
  const auto paste = [&](const auto* from, auto* to) {
    for (int y = cut.begin; y < cut.end; ++y) {
      const int start = (y - strip.top) * row_length_ + channels_ * mixture.x;
      std::copy_n(from + start, channels_ * mixture.width, to + start);
    }
  };
  const auto share = static_cast<float>(mixture.own_share);
  const auto rest = static_cast<float>(1 - mixture.own_share);
  const bool needs_other = rest != 0 || !cut.empty();
  const uint8_t* first = samples_of(own.tile, strip, bytes);
  const uint8_t* const second = needs_other ? samples_of(other.tile, strip, bytes + room) : first;
  const Element element = format_->element;

  if (is_erased(own) || (needs_other && is_erased(other))) {
    const auto values_of = [&](const ErasedTile& image, const uint8_t* samples, int slot) {
      float* const values = reinterpret_cast<float*>(bytes + 2 * room) + slot * room;
      kernels_->normalize(samples, count, values_, Element::kFloat32, false, values);
      for (const Operation& erasure : image.erasures) erase(erasure, strip, values);
      return values;
    };
    float* const values = values_of(own, first, 0);
    const float* const others = needs_other ? values_of(other, second, 1) : values;
    paste(others, values);
    return kernels_->mix_values({values, others, share, rest}, count, element, format_->past_cache,
                                out);
  }
  if (!cut.empty()) {
    std::memmove(bytes, first, count);
    paste(second, bytes);
    first = bytes;
  }
  if (rest == 0)
    return kernels_->normalize(first, count, values_, element, format_->past_cache, out);
  kernels_->mix_samples({first, second, share, rest}, count, values_, element, format_->past_cache,
                        out);
}

const uint8_t* Finisher::samples_of(Tile tile, Strip strip, uint8_t* room) const {
  const int pixels = strip.rows * tile.width;
  const uint8_t* planes[3];
  for (int c = 0; c < channels_; ++c) {
    planes[c] = tile.row(strip.plane + c, strip.top);
    prefetch(planes[c], pixels, pixels);  // a tile that has waited for its batch has left the cache
  }
  if (channels_ == 1) return planes[0];
  kernels_->interleave(planes, pixels, room);
  return room;
}

void Finisher::erase(const Operation& erasure, Strip strip, float* values) const {
  const int top = erasure.integer(1), width = erasure.integer(2), filling = erasure.integer(4);
  const Rows rows = overlap(strip.top, strip.rows, top, erasure.integer(3));
  const uint64_t key = filling == kValue ? 0 : static_cast<uint64_t>(erasure.arguments[5]);
  const int step = channels_;
  for (int y = rows.begin; y < rows.end; ++y) {
    for (int c = strip.plane; c < strip.plane + step; ++c) {
      float* const row =
          values + (y - strip.top) * row_length_ + erasure.integer(0) * step + c - strip.plane;
      const auto fill = [&](auto value_at) {
        for (int x = 0; x < width; ++x) row[x * step] = value_at(x);
      };
      if (filling == kValue) {
        fill([value = static_cast<float>(erasure.arguments[5 + c])](int) { return value; });
        continue;
      }
      const uint64_t pace = filling == kNoise, first = static_cast<uint64_t>(y - top) * width;
      fill([=, quantiles = quantiles_](int x) {
        return quantiles[Draws(key, pace * (first + x)).word() >> 16 * c & (kQuantiles - 1)];
      });
      if (format_->element != Element::kUint8) continue;
      const float* const table = format_->normalization.table[c];
      const float bias = table[0], scale = (table[255] - table[0]) / 255;
      fill([&](int x) { return (row[x * step] - bias) / scale; });
    }
  }
}

}  // namespace ofpipe
