// The draws of the plan.
#include <nanobind/stl/array.h>

#include "bindings/engine.h"
#include "decoder.h"
#include "plan/windows.h"

namespace ofpipe {
namespace {

using NewCrops = Array<int32_t, nb::shape<-1, sizeof(Crop) / sizeof(int32_t)>>;

void random_crops(std::array<float, 2> area, std::array<float, 2> aspect_ratio, int attempts,
                  uint64_t window_key, uint64_t flip_key, double flip_chance,
                  std::array<int32_t, 2> size, Array<const int64_t> counters,
                  Array<const int32_t, nb::shape<-1, 2>> sizes, NewCrops crops) {
  const size_t count = counters.size();
  require(sizes.shape(0) == count && crops.shape(0) == count, "the arguments differ in length");
  const RandomWindows windows(area, aspect_ratio, attempts);
  for (size_t i = 0; i < count; ++i) {
    require(sizes(i, 0) > 0 && sizes(i, 1) > 0, "an image is empty");
    const auto [x, y, width, height] =
        windows.draw(Draws(window_key, counters(i)), sizes(i, 0), sizes(i, 1));
    const int32_t across = size[1] ? size[1] : width, down = size[0] ? size[0] : height;
    const bool flip = Draws(flip_key, counters(i)).uniform() < flip_chance;
    const Crop crop = {x, y, width, height, across, down, 0, 0, across, down, flip, 1};
    std::memcpy(&crops(i, 0), &crop, sizeof crop);
  }
}

}  // namespace

void bind_planning(nb::module_& module) {
  module.def("random_crops", random_crops, "area"_a, "aspect_ratio"_a, "attempts"_a, "window_key"_a,
             "flip_key"_a, "flip_chance"_a, "size"_a, "counters"_a, "sizes"_a,
             "crops"_a.noconvert());
}

}  // namespace ofpipe
