// The work along one row. These loops are plain enough for the compiler to vectorize.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

namespace ofpipe::ops {

// The two pixels around a sample, as offsets. They are equal where it lies on a pixel.
struct Tap {
  size_t low, high;
  float weight;  // of `high`
};

// The samples of one crop along one axis. Those inside the image are one run, from `first`.
struct Axis {
  size_t first = 0;
  std::vector<Tap> taps;

  Axis(const float* positions, size_t count, size_t side, size_t pixel_size, bool nearest) {
    const auto inside = [&](float at) { return at >= 0 && at <= static_cast<float>(side - 1); };
    while (first < count && !inside(positions[first])) ++first;
    taps.reserve(count - first);
    for (size_t i = first; i < count && inside(positions[i]); ++i) {
      // Past 2^24 pixels, `side - 1` may round up as a float.
      const size_t low = std::min(static_cast<size_t>(positions[i]), side - 1);
      const float weight = positions[i] - static_cast<float>(low);
      const size_t high = std::min(low + (weight > 0), side - 1);
      if (nearest) {
        const size_t pixel = (weight >= 0.5f ? high : low) * pixel_size;
        taps.push_back({pixel, pixel, 0});
      } else {
        taps.push_back({low * pixel_size, high * pixel_size, weight});
      }
    }
  }
};

// Calls work(depth), with a compile-time constant for the depths too small to loop over.
template <class Work>
void with_depth(size_t depth, Work work) {
  switch (depth) {
    case 1:
      return work(std::integral_constant<size_t, 1>());
    case 2:
      return work(std::integral_constant<size_t, 2>());
    case 3:
      return work(std::integral_constant<size_t, 3>());
    case 4:
      return work(std::integral_constant<size_t, 4>());
    default:
      return work(depth);
  }
}

// Writes combine(left, right, weight) for each channel of each of `columns`.
template <class Pixel, class Combine>
void read_row(const Pixel* row, const Axis& columns, size_t depth, float* out, Combine combine) {
  with_depth(depth, [&](auto channels) {
    float* __restrict next = out;
    for (const Tap tap : columns.taps) {
      const Pixel* __restrict left = row + tap.low;
      const Pixel* __restrict right = row + tap.high;
      for (size_t c = 0; c < channels; ++c) next[c] = combine(left[c], right[c], tap.weight);
      next += channels;
    }
  });
}

// In TensorFlow's order of operations.
inline constexpr auto kBlend = [](float low, float high, float weight) {
  return low + (high - low) * weight;
};
inline constexpr auto kLow = [](float low, float, float) { return low; };
inline constexpr auto kSlope = [](float low, float high, float) { return high - low; };

inline void add_scaled(const float* __restrict values, float scale, size_t size,
                       float* __restrict sums) {
  for (size_t i = 0; i < size; ++i) sums[i] += values[i] * scale;
}

// The transpose of read_row with kBlend.
inline void spread_row(const float* values, const Axis& columns, size_t depth, float* row) {
  with_depth(depth, [&](auto channels) {
    const float* next = values;
    for (const Tap tap : columns.taps) {
      add_scaled(next, 1 - tap.weight, channels, row + tap.low);
      if (tap.high != tap.low) add_scaled(next, tap.weight, channels, row + tap.high);
      next += channels;
    }
  });
}

// The sum of weights * (high - low).
inline float weighted_difference(const float* weights, const float* low, const float* high,
                                 size_t size) {
  constexpr size_t kLanes = 8;  // the compiler may not reorder one sum into lanes by itself
  float sums[kLanes] = {};
  size_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    for (size_t k = 0; k < kLanes; ++k) sums[k] += weights[i + k] * (high[i + k] - low[i + k]);
  }
  float total = 0;
  for (; i < size; ++i) total += weights[i] * (high[i] - low[i]);
  for (const float sum : sums) total += sum;
  return total;
}

// Scratch for two neighbouring image rows. Crop rows that share an image row share its work.
class RowPair {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  explicit RowPair(size_t size) : size_(size), values_(2 * size) {}

  // The scratch of row y. If that held another row or none, change(values, that row) runs first.
  template <class Change>
  float* get(size_t y, Change change) {
    float* values = values_.data() + y % 2 * size_;
    if (rows_[y % 2] != y) change(values, rows_[y % 2]);
    rows_[y % 2] = y;
    return values;
  }

  // Calls leave(values, row) for each row held, and then holds none.
  template <class Leave>
  void release(Leave leave) {
    for (size_t slot = 0; slot < 2; ++slot) {
      if (rows_[slot] != kNone) leave(values_.data() + slot * size_, rows_[slot]);
    }
    forget();
  }

  void forget() { rows_[0] = rows_[1] = kNone; }

 private:
  size_t size_;
  std::vector<float> values_;
  size_t rows_[2] = {kNone, kNone};
};

}  // namespace ofpipe::ops
