// Windows differ, but their sides recur, and building two filters is a quarter of packing an image.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "pixels/filter.h"

namespace ofpipe::cuda {

class FilterCache {
 public:
  // Valid until `trim`. It has only what the kernels read, in rows of `max_taps` weights.
  const Filter& get(Axis axis, Resampling resampling, bool reversed);
  // Forgets all once they take too much memory.
  void trim();

 private:
  using Key = std::tuple<int, int, int, int, bool, double, double, Interpolation, bool, bool>;

  struct Entry {
    Filter filter = {};
    std::vector<int32_t> first;
    std::vector<int16_t> weights;
  };

  FilterBuilder builder_;
  std::map<Key, Entry> entries_;
  size_t bytes_ = 0;
};

}  // namespace ofpipe::cuda
