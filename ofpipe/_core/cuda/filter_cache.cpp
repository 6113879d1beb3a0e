#include "cuda/filter_cache.h"

#include <algorithm>

namespace ofpipe::cuda {

// For each thread. It holds every side of up to about 900 pixels, either way round, for 224
// outputs.
constexpr size_t kMostBytes = 8 << 20;

const Filter& FilterCache::get(Axis axis, Resampling resampling, bool reversed) {
  const auto [source, resized, offset, count, mirrored, spare_before, spare_after] = axis;
  const Key key(source, resized, offset, count, mirrored, spare_before, spare_after,
                resampling.interpolation, resampling.antialias, reversed);
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second.filter;

  const Filter& built = builder_.build(axis, resampling, reversed, false);
  const size_t outputs = built.outputs, taps = built.max_taps;
  Entry entry = {{}, {built.first, built.first + outputs}, std::vector<int16_t>(outputs * taps)};
  for (size_t i = 0; i < outputs; ++i) {
    std::copy_n(built.weights + i * built.row_size, taps, &entry.weights[i * taps]);
  }
  Filter& filter = entry.filter;
  filter.outputs = built.outputs, filter.begin = built.begin, filter.end = built.end;
  filter.max_taps = filter.row_size = built.max_taps, filter.shift = built.shift;
  filter.first = entry.first.data(), filter.weights = entry.weights.data();
  bytes_ += sizeof key + sizeof entry + outputs * (sizeof(int32_t) + taps * sizeof(int16_t));
  return entries_.emplace(key, std::move(entry)).first->second.filter;
}

void FilterCache::trim() {
  if (bytes_ > kMostBytes) entries_.clear(), bytes_ = 0;
}

}  // namespace ofpipe::cuda
