// Python's view of the core: check the arguments, drop the GIL, run a batch. See _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "decoder.h"
#include "pixels/resampler.h"
#include "system/file_set.h"
#include "system/thread_pool.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ofpipe {
namespace {

template <class T, class Shape = nb::shape<-1>>
using Array = nb::ndarray<T, Shape, nb::c_contig, nb::device::cpu>;

constexpr bool kUrgent = true;
constexpr size_t kCropColumns = sizeof(Crop) / sizeof(int32_t);

void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

// Holds the memory of a list of bytes-like objects, so that it can be read without the GIL.
class HeldBuffers {
 public:
  explicit HeldBuffers(const nb::list& objects) : views_(objects.size()) {
    for (size_t i = 0; i < views_.size(); ++i) {
      if (PyObject_GetBuffer(objects[i].ptr(), &views_[i].view, PyBUF_SIMPLE) != 0) {
        throw nb::python_error();
      }
    }
  }

  size_t size() const { return views_.size(); }

  Bytes operator[](size_t i) const {
    const Py_buffer& view = views_[i].view;
    return {static_cast<const uint8_t*>(view.buf), static_cast<size_t>(view.len)};
  }

 private:
  struct Held {
    Py_buffer view = {};
    ~Held() { PyBuffer_Release(&view); }
  };
  std::vector<Held> views_;
};

template <class Work>
int32_t with_decoder(Work work) {
  thread_local std::unique_ptr<Decoder> decoder;
  try {
    if (!decoder) decoder = std::make_unique<Decoder>();
    return static_cast<int32_t>(work(*decoder));
  } catch (const std::bad_alloc&) {
    return static_cast<int32_t>(Status::kOutOfMemory);
  }
}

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

const Kernels& kernels_named(const std::string& name) {
  if (name == portable_kernels().name) return portable_kernels();
  require(avx2_kernels() && name == avx2_kernels()->name, "these kernels cannot run here");
  return *avx2_kernels();
}

class Engine {
 public:
  Engine(int threads, const std::string& kernels)
      : kernels_(kernels_named(kernels)), pool_(threads) {}

  void read(FileSet& files, Array<const int64_t, nb::shape<-1, 4>> spans, Array<uint8_t> out,
            Array<int64_t, nb::shape<-1, 2>> results) {
    require(results.shape(0) == spans.shape(0), "spans and results differ in length");
    for (size_t i = 0; i < spans.shape(0); ++i) {
      require(static_cast<size_t>(spans(i, 0)) < files.size(), "a span names no file");
      require(lies_in(out, spans(i, 3), spans(i, 2)), "a span lies outside the buffer");
    }
    const nb::gil_scoped_release released;
    pool_.for_each(
        spans.shape(0),
        [&](size_t i) {
          uint8_t* const target = out.data() + spans(i, 3);
          results(i, 0) = files.read(spans(i, 0), spans(i, 1), spans(i, 2), target);
          results(i, 1) = kernels_.crc32c(target, spans(i, 2));
        },
        kUrgent);
  }

  nb::list survey(const nb::list& images, size_t bytes_per_point,
                  Array<int32_t, nb::shape<-1, 4>> results) {
    const HeldBuffers files(images);
    require(results.shape(0) == files.size(), "images and results differ in length");
    std::vector<std::vector<uint64_t>> points(files.size());
    {
      const nb::gil_scoped_release released;
      pool_.for_each(
          files.size(),
          [&](size_t i) {
            Header header;
            results(i, 0) = with_decoder([&](Decoder& decoder) {
              if (!parse_header(files[i], header)) return Status::kUnsupported;
              return bytes_per_point ? decoder.survey(header, bytes_per_point, points[i])
                                     : Status::kOk;
            });
            results(i, 1) = header.width, results(i, 2) = header.height,
                       results(i, 3) = header.has_app1;
          },
          kUrgent);
    }
    nb::list packed;
    for (size_t i = 0; i < files.size(); ++i) {
      packed.append(nb::bytes(points[i].data(), results(i, 0) == 0 ? 8 * points[i].size() : 0));
    }
    return packed;
  }

  void decode(const nb::list& images, const nb::list& seek_points,
              Array<const int32_t, nb::shape<-1, kCropColumns>> plan, const Resampling& resampling,
              const PixelFormat& format, Array<uint8_t> out, Array<const int64_t> offsets,
              Array<int32_t> statuses) {
    const HeldBuffers files(images), points(seek_points);
    const size_t count = files.size();
    require(points.size() == count && plan.shape(0) == count && offsets.size() == count &&
                statuses.size() == count,
            "the arguments differ in length");
    std::vector<Crop> crops(count);
    for (size_t i = 0; i < count; ++i) {
      const Crop& crop = crops[i] = load<Crop>(&plan(i, 0));
      const auto is_side = [](int side) { return side > 0 && side <= Decoder::kMaxOutputSide; };
      require(is_side(crop.out_width) && is_side(crop.out_height),
              "an output side is out of range");
      const int64_t size = int64_t{crop.out_width} * crop.out_height * format.pixel_size();
      require(lies_in(out, offsets(i), size), "an image lies outside the buffer");
      require(
          reinterpret_cast<uintptr_t>(out.data() + offsets(i)) % element_size(format.element) == 0,
          "an image is misaligned");
    }
    const nb::gil_scoped_release released;
    pool_.for_each(count, [&](size_t i) {
      statuses(i) = with_decoder([&](Decoder& decoder) {
        return decoder.decode(kernels_, files[i], points[i], crops[i], resampling, format,
                              out.data() + offsets(i));
      });
    });
  }

  void resample(const nb::list& images, Shapes shapes, const nb::list& across, const nb::list& down,
                Array<const float, nb::shape<-1, 3>> roundings,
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
      require(lies_in(out, offsets[i], size), "an image lies outside the buffer");
      offsets.push_back(offsets[i] + size);
    }
    std::atomic<bool> out_of_memory = false;
    const nb::gil_scoped_release released;
    pool_.for_each(count, [&](size_t i) {
      thread_local Resampler resampler;
      const Rounding rounding = {roundings(i, 0) != 0, roundings(i, 1), roundings(i, 2)};
      try {
        resampler.run(kernels_, grids[i], taps[i][0], taps[i][1], rounding,
                      out.data() + offsets[i]);
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
    });
    if (out_of_memory) throw std::bad_alloc();
  }

  void standardize(const nb::list& images, Shapes shapes, Indices rows, Indices columns,
                   std::array<float, 3> mean, std::array<float, 3> scale, bool channels_last,
                   Array<float> out) {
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
    const Standardization how = {
        {mean[0], mean[1], mean[2]}, {scale[0], scale[1], scale[2]}, channels_last};
    const nb::gil_scoped_release released;
    pool_.for_each(count, [&](size_t i) {
      kernels_.standardize(grids[i], selections[i], how, out.data() + i * image_size);
    });
  }

 private:
  static bool lies_in(const Array<uint8_t>& buffer, int64_t start, int64_t length) {
    return start >= 0 && length >= 0 && length <= static_cast<int64_t>(buffer.size()) - start;
  }

  const Kernels& kernels_;
  ThreadPool pool_;
};

}  // namespace
}  // namespace ofpipe

NB_MODULE(_native, module) {
  using namespace ofpipe;
  nb::set_leak_warnings(false);  // a loader that is alive at exit is no leak

  nb::enum_<Interpolation>(module, "Interpolation")
      .value("nearest", Interpolation::kNearest)
      .value("bilinear", Interpolation::kBilinear)
      .value("bicubic", Interpolation::kBicubic);
  nb::enum_<Color>(module, "Color")
      .value("RGB", Color::kRgb)
      .value("BGR", Color::kBgr)
      .value("GRAY", Color::kGray);
  nb::enum_<Element>(module, "Element")
      .value("uint8", Element::kUint8)
      .value("float32", Element::kFloat32)
      .value("float16", Element::kFloat16)
      .value("bfloat16", Element::kBfloat16);

  nb::class_<Resampling>(module, "Resampling")
      .def(nb::init<Interpolation, bool, bool>(), "interpolation"_a, "antialias"_a, "tall_first"_a);
  nb::class_<PixelFormat>(module, "PixelFormat")
      .def("__init__", [](PixelFormat* self, Color color, Element element, bool channels_last,
                          std::array<float, 3> scale, std::array<float, 3> bias) {
        new (self) PixelFormat{color,
                               element,
                               channels_last,
                               {scale[0], scale[1], scale[2]},
                               {bias[0], bias[1], bias[2]}};
      });

  nb::class_<FileSet>(module, "FileSet")
      .def("__init__", [](FileSet* self, const std::vector<nb::bytes>& paths, int open_limit) {
        std::vector<std::string> names;
        for (const nb::bytes& path : paths) names.emplace_back(path.c_str(), path.size());
        new (self) FileSet(std::move(names), open_limit);
      });

  nb::class_<Engine>(module, "Engine")
      .def(nb::init<int, const std::string&>(), "threads"_a, "kernels"_a)
      .def("read", &Engine::read, "files"_a, "spans"_a, "out"_a.noconvert(),
           "results"_a.noconvert())
      .def("survey", &Engine::survey, "images"_a, "bytes_per_point"_a, "results"_a.noconvert())
      .def("decode", &Engine::decode, "images"_a, "seek_points"_a, "plan"_a, "resampling"_a,
           "format"_a, "out"_a.noconvert(), "offsets"_a, "statuses"_a.noconvert())
      .def("resample", &Engine::resample, "images"_a, "shapes"_a, "across"_a, "down"_a,
           "roundings"_a, "sizes"_a, "out"_a.noconvert())
      .def("standardize", &Engine::standardize, "images"_a, "shapes"_a, "rows"_a, "columns"_a,
           "mean"_a, "scale"_a, "channels_last"_a, "out"_a.noconvert());

  module.def("kernel_levels", [] {
    std::vector<std::string> names = {portable_kernels().name};
    if (avx2_kernels()) names.emplace_back(avx2_kernels()->name);
    return names;
  });
}
