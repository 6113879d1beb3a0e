// Python's view of the ops' kernels: check the shapes, drop the GIL, run. See _ops.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "ops/crop_and_resize.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ofpipe::ops {
namespace {

template <class T, size_t kRank>
using Dense = nb::ndarray<T, nb::ndim<kRank>, nb::c_contig, nb::device::cpu>;
using Indices = Dense<const int64_t, 1>;
using Positions = Dense<const float, 2>;

template <class T>
Batch<T> batch_of(const Dense<T, 5>& a) {
  return {a.data(), a.shape(0), a.shape(1), a.shape(2), a.shape(3), a.shape(4)};
}

template <class Array>
bool has_shape(const Array& array, size_t rows, size_t columns) {
  return array.shape(0) == rows && array.shape(1) == columns;
}

// The kernels' reads and writes rest on these checks.
template <class Images, class Crops>
Samples checked_samples(const Images& images, const Crops& crops, const Indices& indices,
                        const Positions& ys, const Positions& xs, bool nearest) {
  const bool same_layout = images.planes == crops.planes && images.depth == crops.depth;
  const bool into_planes = images.planes == 1 && images.depth == crops.planes && crops.depth == 1;
  bool fits = images.height > 0 && images.width > 0 && (same_layout || into_planes) &&
              indices.shape(0) == crops.count && has_shape(ys, crops.count, crops.height) &&
              has_shape(xs, crops.count, crops.width);
  for (size_t b = 0; fits && b < crops.count; ++b) {
    fits = static_cast<uint64_t>(indices(b)) < images.count;
  }
  if (!fits) throw nb::value_error("the images, samples and crops do not fit each other");
  return {indices.data(), ys.data(), xs.data(), nearest};
}

template <class Pixel>
void define_readers_of(nb::module_& module) {
  module.def(
      "sample",
      [](const Dense<const Pixel, 5>& images, const Indices& indices, const Positions& ys,
         const Positions& xs, bool nearest, double fill, const Dense<float, 5>& crops,
         int threads) {
        const Samples samples =
            checked_samples(batch_of(images), batch_of(crops), indices, ys, xs, nearest);
        const nb::gil_scoped_release unlocked;
        sample(batch_of(images), samples, static_cast<float>(fill), batch_of(crops), threads);
      },
      "images"_a.noconvert(), "indices"_a, "ys"_a, "xs"_a, "nearest"_a, "fill"_a,
      "crops"_a.noconvert(), "threads"_a);

  module.def(
      "position_gradients",
      [](const Dense<const float, 5>& gradient, const Dense<const Pixel, 5>& images,
         const Indices& indices, const Positions& ys, const Positions& xs,
         const Dense<float, 2>& by_y, const Dense<float, 2>& by_x, int threads) {
        const Samples samples =
            checked_samples(batch_of(images), batch_of(gradient), indices, ys, xs, false);
        if (!has_shape(by_y, ys.shape(0), ys.shape(1)) ||
            !has_shape(by_x, xs.shape(0), xs.shape(1))) {
          throw nb::value_error("the gradients must have the shapes of the positions");
        }
        const nb::gil_scoped_release unlocked;
        position_gradients(batch_of(gradient), batch_of(images), samples, by_y.data(), by_x.data(),
                           threads);
      },
      "gradient"_a, "images"_a.noconvert(), "indices"_a, "ys"_a, "xs"_a, "by_y"_a.noconvert(),
      "by_x"_a.noconvert(), "threads"_a);
}

}  // namespace

NB_MODULE(_ops, module) {
  define_readers_of<float>(module);
  define_readers_of<uint8_t>(module);

  module.def(
      "image_gradient",
      [](const Dense<const float, 5>& gradient, const Indices& indices, const Positions& ys,
         const Positions& xs, bool nearest, const Dense<float, 5>& result, int threads) {
        const Samples samples =
            checked_samples(batch_of(result), batch_of(gradient), indices, ys, xs, nearest);
        const nb::gil_scoped_release unlocked;
        image_gradient(batch_of(gradient), samples, batch_of(result), threads);
      },
      "gradient"_a, "indices"_a, "ys"_a, "xs"_a, "nearest"_a, "result"_a.noconvert(), "threads"_a);
}

}  // namespace ofpipe::ops
