// Python's view of the core: check the arguments, drop the GIL, run a batch. See _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "decoder.h"
#include "system/file_set.h"
#include "system/thread_pool.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ofpipe {
namespace {

template <class T, class Shape = nb::shape<-1>>
using Array = nb::ndarray<T, Shape, nb::c_contig, nb::device::cpu>;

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
    pool_.for_each(spans.shape(0), [&](size_t i) {
      uint8_t* const target = out.data() + spans(i, 3);
      results(i, 0) = files.read(spans(i, 0), spans(i, 1), spans(i, 2), target);
      results(i, 1) = kernels_.crc32c(target, spans(i, 2));
    });
  }

  nb::list survey(const nb::list& images, size_t bytes_per_point,
                  Array<int32_t, nb::shape<-1, 4>> results) {
    const HeldBuffers files(images);
    require(results.shape(0) == files.size(), "images and results differ in length");
    std::vector<std::vector<uint64_t>> points(files.size());
    {
      const nb::gil_scoped_release released;
      pool_.for_each(files.size(), [&](size_t i) {
        Header header;
        results(i, 0) = with_decoder([&](Decoder& decoder) {
          if (!parse_header(files[i], header)) return Status::kUnsupported;
          return bytes_per_point ? decoder.survey(header, bytes_per_point, points[i]) : Status::kOk;
        });
        results(i, 1) = header.width, results(i, 2) = header.height,
                   results(i, 3) = header.has_app1;
      });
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
           "format"_a, "out"_a.noconvert(), "offsets"_a, "statuses"_a.noconvert());

  module.def("kernel_levels", [] {
    std::vector<std::string> names = {portable_kernels().name};
    if (avx2_kernels()) names.emplace_back(avx2_kernels()->name);
    return names;
  });
}
