// Steps on decoded images, for OneFlow's modules. They go before the decoding of the next batch.
#include <nanobind/stl/array.h>

#include <algorithm>

#include "bindings/engine.h"
#include "pixels/resampler.h"

namespace ofpipe {
namespace {

using Shapes = Array<const int64_t, nb::shape<-1, 3>>;  // height, width, channels
using Indices = Array<const int32_t, nb::shape<-1, -1>>;

std::vector<PixelGrid> checked_grids(const HeldBuffers& images, const Shapes& shapes) {
  constexpr int64_t kMostSide = 1 << 26;  // so that no offset within a row overflows an int
  require(shapes.shape(0) == images.size(), "images and shapes differ in length");
  std::vector<PixelGrid> grids;
  for (size_t i = 0; i < images.size(); ++i) {
    const int64_t height = shapes(i, 0), width = shapes(i, 1), channels = shapes(i, 2);
    require(std::min({height, width, channels}) > 0 && std::max(height, width) <= kMostSide &&
                channels <= PixelTaps::kMostChannels &&
                images[i].size == static_cast<size_t>(height * width * channels),
            "an image's shape is out of range");
    grids.push_back({images[i].data, static_cast<int>(width), static_cast<int>(height),
                     static_cast<int>(channels)});
  }
  return grids;
}

TapTable checked_taps(Bytes table, int outputs, int length) {
  require(outputs > 0 && outputs <= 1 << 26, "an output side is out of range");
  const size_t columns = table.size / 4 / outputs;
  require(columns >= 2 && columns <= length + size_t{5} && table.size == 4 * columns * outputs,
          "a table of taps has the wrong size");
  const TapTable taps = {table.data, outputs, static_cast<int>(columns) - 1};
  for (int i = 0; i < outputs; ++i) {
    require(taps.first(i) >= -taps.taps && taps.first(i) <= length, "a tap lies outside the image");
  }
  return taps;
}

const int32_t* checked_indices(const Indices& indices, size_t image, int length) {
  const int32_t* const row = indices.data() + image * indices.shape(1);
  uint32_t largest = 0;
  for (size_t i = 0; i < indices.shape(1); ++i) largest = std::max<uint32_t>(largest, row[i]);
  require(largest < static_cast<uint32_t>(length), "an index lies outside the image");
  return row;
}

void resample(Engine& engine, const nb::list& images, Shapes shapes, const nb::list& across,
              const nb::list& down, Array<const float, nb::shape<-1, 3>> roundings,
              Array<const int32_t, nb::shape<-1, 2>> sizes, Array<uint8_t> out) {
  const HeldBuffers pixels(images), columns(across), rows(down);
  const std::vector<PixelGrid> grids = checked_grids(pixels, shapes);
  const size_t count = grids.size();
  require(columns.size() == count && rows.size() == count && roundings.shape(0) == count &&
              sizes.shape(0) == count,
          "the arguments differ in length");
  std::vector<std::array<TapTable, 2>> taps;
  std::vector<int64_t> offsets = {0};
  for (size_t i = 0; i < count; ++i) {
    taps.push_back({checked_taps(columns[i], sizes(i, 0), grids[i].width),
                    checked_taps(rows[i], sizes(i, 1), grids[i].height)});
    const int64_t size = int64_t{sizes(i, 0)} * sizes(i, 1) * grids[i].channels;
    require(lies_in(out.size(), offsets[i], size), "an image lies outside the buffer");
    offsets.push_back(offsets[i] + size);
  }
  std::atomic<bool> out_of_memory = false;
  const nb::gil_scoped_release released;
  engine.pool.for_each(
      count,
      [&](size_t i) {
        thread_local Resampler resampler;
        const Rounding rounding = {roundings(i, 0) != 0, roundings(i, 1), roundings(i, 2)};
        try {
          resampler.run(engine.kernels, grids[i], taps[i][0], taps[i][1], rounding,
                        out.data() + offsets[i]);
        } catch (const std::bad_alloc&) {
          out_of_memory = true;
        }
      },
      kUrgent);
  if (out_of_memory) throw std::bad_alloc();
}

void standardize(Engine& engine, const nb::list& images, Shapes shapes, Indices rows,
                 Indices columns, std::array<float, 3> mean, std::array<float, 3> scale,
                 bool channels_last, Array<float> out) {
  const HeldBuffers pixels(images);
  const std::vector<PixelGrid> grids = checked_grids(pixels, shapes);
  const size_t count = grids.size(), channels = count ? grids[0].channels : 0;
  const size_t image_size = rows.shape(1) * columns.shape(1) * channels;
  require(image_size > 0 && channels <= 3, "the output's shape is out of range");
  require(rows.shape(0) == count && columns.shape(0) == count && out.size() == count * image_size,
          "the arguments differ in length");
  std::vector<Selection> selections;
  for (size_t i = 0; i < count; ++i) {
    require(grids[i].channels == grids[0].channels, "the images differ in their channels");
    selections.push_back({checked_indices(rows, i, grids[i].height),
                          checked_indices(columns, i, grids[i].width),
                          static_cast<int>(rows.shape(1)), static_cast<int>(columns.shape(1))});
  }
  const Standardization how = {{mean[0], mean[1], mean[2]},
                               {scale[0], scale[1], scale[2]},
                               channels_last,
                               out.nbytes() > kMostCachedBytes};
  const nb::gil_scoped_release released;
  engine.pool.for_each(
      count,
      [&](size_t i) {
        engine.kernels.standardize(grids[i], selections[i], how, out.data() + i * image_size);
        engine.kernels.finish_writes();
      },
      kUrgent);
}

}  // namespace

void bind_image_steps(nb::class_<Engine>& engine) {
  engine
      .def("resample", resample, "images"_a, "shapes"_a, "across"_a, "down"_a, "roundings"_a,
           "sizes"_a, "out"_a.noconvert())
      .def("standardize", standardize, "images"_a, "shapes"_a, "rows"_a, "columns"_a, "mean"_a,
           "scale"_a, "channels_last"_a, "out"_a.noconvert());
}

}  // namespace ofpipe
