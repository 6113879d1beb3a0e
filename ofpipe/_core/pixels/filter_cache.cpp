#include "pixels/filter_cache.h"

#include <mutex>
#include <shared_mutex>
#include <tuple>
#include <unordered_map>

namespace ofpipe {
namespace {

constexpr size_t kMostBytes = 24 << 20;  // every side of up to about 650 pixels, for 224 outputs
constexpr int kLongestSource = 1024, kMostOutputs = 1024;

using Key = std::tuple<int, int, int, int, bool, double, double, Interpolation, bool, bool, bool>;

struct Hash {
  size_t operator()(const Key& key) const noexcept {
    const size_t sides = std::get<0>(key) + size_t{kLongestSource} * std::get<1>(key);
    return 4 * sides + 2 * std::get<9>(key) + std::get<10>(key);
  }
};

// A smaller node would take the scraps that glibc leaves beside an aligned allocation, such as a
// tensor, and so keep the next one from using that place again.
struct Entry {
  std::shared_ptr<const FilterBuilder> builder;
  char padding[96] = {};
};

// Nobody waits for its lock, since building is quick and the holder may be gone after a fork.
struct Shared {
  std::shared_mutex mutex;
  std::unordered_map<Key, Entry, Hash> builders;
  size_t bytes = 0;
};

Shared& shared = *new Shared;  // never destroyed, as threads may outlast the exit

}  // namespace

const Filter& FilterCache::get(Axis axis, Resampling resampling, bool reversed,
                               bool is_horizontal) {
  if (axis.source > kLongestSource || axis.count > kMostOutputs) {
    return large_.build(axis, resampling, reversed, is_horizontal);
  }
  const auto [source, resized, offset, count, mirrored, spare_before, spare_after] = axis;
  const Key key(source, resized, offset, count, mirrored, spare_before, spare_after,
                resampling.interpolation, resampling.antialias, reversed, is_horizontal);
  if (const std::shared_lock lock(shared.mutex, std::try_to_lock); lock) {
    const auto found = shared.builders.find(key);
    if (found != shared.builders.end()) return (last_ = found->second.builder)->filter();
  }
  const auto builder = std::make_shared<FilterBuilder>();
  builder->build(axis, resampling, reversed, is_horizontal);
  const size_t bytes = builder->shrink();
  if (const std::unique_lock lock(shared.mutex, std::try_to_lock); lock) {
    if (shared.bytes + bytes > kMostBytes) shared.builders.clear(), shared.bytes = 0;
    if (shared.builders.emplace(key, Entry{builder}).second) shared.bytes += bytes;
  }
  return (last_ = builder)->filter();
}

}  // namespace ofpipe
