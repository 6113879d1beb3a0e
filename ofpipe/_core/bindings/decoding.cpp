// Reading records and decoding their images.
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "bindings/engine.h"
#include "decoder.h"
#include "system/file_set.h"

namespace ofpipe {
namespace {

constexpr bool kUrgent = true;
constexpr size_t kCropColumns = sizeof(Crop) / sizeof(int32_t);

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

// Crops, and the memory that they go to. With several copies, all first ones come first.
class Target {
 public:
  Target(Array<const int32_t, nb::shape<-1, kCropColumns>> plan, const Resampling& resampling,
         const PixelFormat& format, Array<uint8_t> out, Array<const int64_t> offsets)
      : resampling_(resampling), format_(format), out_(out) {
    format_.past_cache = out.size() > kMostCachedBytes;
    require(offsets.size() == plan.shape(0), "plan and offsets differ in length");
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Crop crop = load<Crop>(&plan(i, 0));
      const auto is_side = [](int side) { return side > 0 && side <= Decoder::kMaxOutputSide; };
      require(is_side(crop.out_width) && is_side(crop.out_height),
              "an output side is out of range");
      const int64_t size = int64_t{crop.out_width} * crop.out_height * format.pixel_size();
      require(lies_in(out.size(), offsets(i), size), "an image lies outside the buffer");
      uint8_t* const place = out.data() + offsets(i);
      require(reinterpret_cast<uintptr_t>(place) % element_size(format.element) == 0,
              "an image is misaligned");
      crops_.emplace_back(crop, place);
    }
  }

  void require_copies_of(size_t images) const {
    require(images ? crops_.size() % images == 0 : crops_.empty(),
            "the arguments differ in length");
  }

  // All copies of image `number` of `images`, which the decoder has open.
  Status fill(Decoder& decoder, Bytes seek_points, size_t number, size_t images) const {
    Status status = Status::kOk;
    for (size_t i = number; i < crops_.size() && status == Status::kOk; i += images) {
      status = decoder.decode(seek_points, crops_[i].first, resampling_, format_, crops_[i].second);
    }
    return status;
  }

 private:
  Resampling resampling_;
  PixelFormat format_;
  Array<uint8_t> out_;  // keeps the memory
  std::vector<std::pair<Crop, uint8_t*>> crops_;
};

void read(Engine& engine, FileSet& files, Array<const int64_t, nb::shape<-1, 4>> spans,
          Array<uint8_t> out, Array<int64_t, nb::shape<-1, 2>> results) {
  require(results.shape(0) == spans.shape(0), "spans and results differ in length");
  for (size_t i = 0; i < spans.shape(0); ++i) {
    require(static_cast<size_t>(spans(i, 0)) < files.size(), "a span names no file");
    require(lies_in(out.size(), spans(i, 3), spans(i, 2)), "a span lies outside the buffer");
  }
  const nb::gil_scoped_release released;
  engine.pool.for_each(
      spans.shape(0),
      [&](size_t i) {
        uint8_t* const target = out.data() + spans(i, 3);
        results(i, 0) = files.read(spans(i, 0), spans(i, 1), spans(i, 2), target);
        results(i, 1) = engine.kernels.crc32c(target, spans(i, 2));
      },
      kUrgent);
}

nb::list survey(Engine& engine, const nb::list& images, size_t bytes_per_point,
                Array<int32_t, nb::shape<-1, 4>> results) {
  const HeldBuffers files(images);
  require(results.shape(0) == files.size(), "images and results differ in length");
  std::vector<std::vector<uint64_t>> points(files.size());
  {
    const nb::gil_scoped_release released;
    engine.pool.for_each(
        files.size(),
        [&](size_t i) {
          Header header;
          results(i, 0) = with_decoder([&](Decoder& decoder) {
            if (!parse_header(files[i], header)) return Status::kUnsupported;
            if (bytes_per_point == 0) return Status::kOk;
            if (!decoder.open(engine.kernels, files[i])) return Status::kUnsupported;
            return decoder.survey(bytes_per_point, points[i]);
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

void decode(Engine& engine, const nb::list& images, const nb::list& seek_points,
            const Target& target, Array<int32_t> statuses) {
  const HeldBuffers files(images), points(seek_points);
  const size_t count = files.size();
  require(points.size() == count && statuses.size() == count, "the arguments differ in length");
  target.require_copies_of(count);
  const nb::gil_scoped_release released;
  engine.pool.for_each(count, [&](size_t i) {
    statuses(i) = with_decoder([&](Decoder& decoder) {
      if (!decoder.open(engine.kernels, files[i])) return Status::kUnsupported;
      return target.fill(decoder, points[i], i, count);
    });
  });
}

// A row of StoredImages.table in ofpipe/_records/stored_images.py.
struct StoredImage {
  int64_t file, offset, length, checksum;  // of its record
  int64_t start, size;                     // in the record
  int64_t points_start, points_size;
};

std::vector<size_t> read_and_decode(
    Engine& engine, FileSet& files,
    Array<const int64_t, nb::shape<-1, sizeof(StoredImage) / 8>> table,
    Array<const uint8_t> seek_points, const std::vector<const Target*>& targets,
    Array<const uint8_t, nb::shape<1>> stop) {
  const size_t count = table.shape(0);
  std::vector<int32_t> statuses(count);
  std::vector<StoredImage> images;
  for (size_t i = 0; i < count; ++i) {
    const StoredImage& image = images.emplace_back(load<StoredImage>(&table(i, 0)));
    require(static_cast<size_t>(image.file) < files.size(), "an image names no file");
    require(image.length >= 0 && lies_in(image.length, image.start, image.size),
            "an image lies outside its record");
    require(lies_in(seek_points.size(), image.points_start, image.points_size),
            "seek points lie outside the buffer");
  }
  for (const Target* target : targets) {
    require(target, "a target is None");
    target->require_copies_of(count);
  }
  const nb::gil_scoped_release released;
  engine.pool.for_each(count, [&](size_t i) {
    statuses[i] = with_decoder([&](Decoder& decoder) {
      if (__atomic_load_n(stop.data(), __ATOMIC_RELAXED)) return Status::kUnsupported;
      thread_local Scratch memory;
      const StoredImage& image = images[i];
      uint8_t* const record = memory.reserve(image.length);
      if (files.read(image.file, image.offset, image.length, record) != 0 ||
          engine.kernels.crc32c(record, image.length) != image.checksum) {
        return Status::kCorrupt;
      }
      if (!decoder.open(engine.kernels, {record + image.start, static_cast<size_t>(image.size)})) {
        return Status::kUnsupported;
      }
      const Bytes points = {seek_points.data() + image.points_start,
                            static_cast<size_t>(image.points_size)};
      for (const Target* target : targets) {
        if (const Status status = target->fill(decoder, points, i, count); status != Status::kOk)
          return status;
      }
      return Status::kOk;
    });
  });
  std::vector<size_t> left;
  for (size_t i = 0; i < count; ++i) {
    if (statuses[i] != 0) left.push_back(i);
  }
  return left;
}

}  // namespace

void bind_decoding(nb::module_& module, nb::class_<Engine>& engine) {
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

  nb::class_<Resampling>(module, "Resampling").def(nb::init<Interpolation, bool, bool, float>());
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

  nb::class_<Target>(module, "Target")
      .def(nb::init<Array<const int32_t, nb::shape<-1, kCropColumns>>, const Resampling&,
                    const PixelFormat&, Array<uint8_t>, Array<const int64_t>>(),
           "plan"_a, "resampling"_a, "format"_a, "out"_a.noconvert(), "offsets"_a);

  engine.def("read", read, "files"_a, "spans"_a, "out"_a.noconvert(), "results"_a.noconvert())
      .def("survey", survey, "images"_a, "bytes_per_point"_a, "results"_a.noconvert())
      .def("decode", decode, "images"_a, "seek_points"_a, "target"_a, "statuses"_a.noconvert())
      .def("read_and_decode", read_and_decode, "files"_a, "table"_a, "seek_points"_a, "targets"_a,
           "stop"_a.noconvert());
}

}  // namespace ofpipe
