// Checking and decoding the images of a table of samples.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <tuple>

#include "bindings/images.h"
#include "bindings/seek_point_search.h"
#include "bindings/target.h"
#include "jpeg/baseline_writer.h"
#include "jpeg/coefficient_rows.h"
#include "pixels/normalization.h"
#include "png/alpha.h"
#include "system/file_set.h"

namespace ofpipe {
namespace {

template <class Work>
Status with_decoder(Work work) {
  try {
    return work(*own_decoder());
  } catch (const std::bad_alloc&) {
    return Status::kOutOfMemory;
  }
}

std::pair<std::vector<size_t>, double> find_seek_points(Engine& engine, SampleTable table,
                                                        const nb::list& buffers,
                                                        const SeekPointSearch& how,
                                                        bool needs_orientation) {
  const Samples samples(table, buffers);
  StageClock clock;
  if (std::any_of(samples.begin(), samples.end(), SeekPointSearch::is_needed)) {
    const Samples::Room room(samples, [&](size_t i) {
      return SeekPointSearch::is_needed(samples[i]) ? how.room_for(samples[i].image.size) : 0;
    });
    const nb::gil_scoped_release released;
    const auto task = [&](size_t i) {
      const StageClock::Lap lap(clock);
      Sample& sample = samples[i];
      if (SeekPointSearch::is_needed(sample))
        how.run(engine.kernels, sample, samples[sample.image], room, i);
    };
    engine.pool.for_each(samples.size(), task, kUrgent);
  }
  std::vector<size_t> left;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Sample& sample = samples[i];
    const bool is_known = sample.width > 0 && (sample.orientation > 0 || !needs_orientation);
    const bool fits = static_cast<double>(sample.width) * sample.height <= how.most_pixels;
    if (sample.is_open() && sample.is_in_memory() && !(is_known && fits)) left.push_back(i);
  }
  return {left, clock.seconds_per_thread(engine.pool)};
}

int64_t scans_status(const Engine& engine, const nb::bytes& jpeg, size_t most_scans) {
  const Bytes file = bytes_of(jpeg);
  const nb::gil_scoped_release released;
  const Status walked =
      with_decoder([&](Decoder& decoder) {  // quicker, for the files that it takes
        std::vector<uint64_t> points;
        return decoder.open(engine.kernels, file) ? decoder.find_seek_points(file.size, points)
                                                  : Status::kUnsupported;
      });
  return static_cast<int64_t>(
      walked == Status::kOk ? walked : check_scans(engine.kernels, file, most_scans));
}

nb::object rewritten(const Engine& engine, const nb::bytes& jpeg, size_t most_scans) {
  const Bytes file = bytes_of(jpeg);
  const auto result = [&] {
    const nb::gil_scoped_release released;
    return as_baseline(engine.kernels, file, most_scans);
  }();
  return result ? new_bytes(result->data(), result->size()) : nb::none();
}

// Of a sample that lies in a file: its bytes, less those from `cut` to the image's end.
size_t kept_size(const Sample& sample) {
  return sample.cut + sample.length - (sample.image.start + sample.image.size);
}

// For each sample, how many from it on lie in one place of a file; 0 for all but the first of them.
std::vector<size_t> repeats_in(const Samples& samples, bool (*takes)(const Sample&), size_t most) {
  const auto place_of = [](const Sample& sample) {
    return std::tie(sample.file, sample.offset, sample.length, sample.checksum, sample.cut,
                    sample.image.start, sample.image.size);
  };
  std::vector<size_t> counts(samples.size());
  for (size_t i = 0, first = 0; i < samples.size(); ++i) {
    if (!takes(samples[i])) continue;
    const bool is_repeat = first + counts[first] == i && counts[first] > 0 &&
                           counts[first] < most && !samples[i].is_in_memory() &&
                           place_of(samples[i]) == place_of(samples[first]);
    if (!is_repeat) first = i;
    ++counts[first];
  }
  return counts;
}

// Into this thread's own memory, so that the image is decoded while it is in the core's cache.
Status read_sample(const Kernels& kernels, FileSet::Reads& reads, const Samples::Room& room,
                   size_t i, Sample& sample, Bytes& image) {
  thread_local Scratch memory;
  uint8_t* const bytes = memory.reserve(sample.length);
  if (const int error = reads.read(i, bytes)) {
    sample.error = error;
    return error == kEndOfFile ? Status::kFileEnds : Status::kUnreadable;
  }
  image = {bytes + sample.image.start, static_cast<size_t>(sample.image.size)};
  const uint8_t* const end = bytes + sample.length;
  std::copy(image.data + image.size, end, std::copy_n(bytes, sample.cut, room.at(i)));
  if (kept_size(sample) > 0) sample.data = room.span(i, kept_size(sample));
  const bool is_intact = kernels.crc32c(bytes, sample.length) == sample.checksum;
  return is_intact ? Status::kOk : Status::kWrongChecksum;
}

// The `count` rows are `row_of(0)` and so on.
template <class RowOf>
Status fill(const Kernels& kernels, Decoder& decoder, Bytes seek_points,
            const std::vector<const Target*>& targets, size_t count, RowOf row_of,
            StageClock& augmenting) {
  if (count * targets.size() > 1) {
    thread_local std::vector<Request> requests;
    requests.clear();
    for (size_t i = 0; i < count; ++i) {
      for (const Target* target : targets) requests.push_back(target->request(row_of(i)));
    }
    if (const Status status = decoder.prepare(seek_points, requests); status != Status::kOk)
      return status;
  }
  for (size_t i = 0; i < count; ++i) {
    for (const Target* target : targets) {
      const Status status = target->fill(kernels, decoder, seek_points, row_of(i), augmenting);
      if (status != Status::kOk) return status;
    }
  }
  return Status::kOk;
}

// False for a file that Python must see to.
bool open_png(const Kernels& kernels, Decoder& decoder, Bytes file, Sample& sample,
              bool has_background, bool only_checks) {
  const bool is_checked = sample.is_checked && !only_checks;
  if (!decoder.open_png(kernels, file, is_checked)) return false;
  PngDecoder& png = decoder.png();
  if (!(png.header() == Size{static_cast<int>(sample.width), static_cast<int>(sample.height)})) {
    return false;
  }
  if (!needs_no_conversion(kernels, png, has_background)) return false;
  if (is_checked) return true;
  if (!png.start(png.header())) return false;
  if (!sample.is_checked) sample.is_checked = Sample::kCheckedNow;
  return true;
}

double fill_from_pixels(const Engine& engine, const nb::bytes& pixels, int width, int height,
                        const std::vector<const Target*>& targets, int64_t row) {
  const Size size = {width, height};
  const auto is_side = [](int side) { return side > 0 && side < Decoder::kMaxOutputSide; };
  require(is_side(width) && is_side(height), "an image's side is out of range");
  require(pixels.size() == size.area() || pixels.size() == 4 * size.area(),
          "the pixels do not fit the size");
  for (const Target* target : targets) {
    require(target, "a target is None");
    target->require_room_for(row);
  }
  const Bytes bytes = bytes_of(pixels);
  const nb::gil_scoped_release released;
  StageClock augmenting;
  const DecoderUse decoder = own_decoder();
  decoder->open_pixels(engine.kernels, bytes, size);
  const Status status =
      fill(engine.kernels, *decoder, {}, targets, 1, [row](size_t) { return row; }, augmenting);
  require(status == Status::kOk, "a crop does not fit its image");
  return augmenting.seconds_per_thread(engine.pool);
}

std::array<double, 3> decode(Engine& engine, SampleTable table, const nb::list& buffers,
                             FileSet* files, const std::vector<const Target*>& targets,
                             StopFlag stop, size_t most_scans, bool has_background) {
  const Samples samples(table, buffers);
  for (const Target* target : targets) require(target, "a target is None");
  for (const Sample& sample : samples) {
    if (!can_decode_on_cpu(sample)) continue;
    for (const Target* target : targets) target->require_room_for(sample.row);
  }
  StageClock decoding, augmenting;
  const auto work = [&](size_t i, size_t count, Bytes image) {
    return with_decoder([&](Decoder& decoder) {
      const StageClock::Lap lap(decoding);
      Sample& sample = samples[i];
      if (sample.is_png) {
        if (!open_png(engine.kernels, decoder, image, sample, has_background, targets.empty())) {
          return Status::kUnsupported;
        }
      } else if (sample.is_progressive) {
        if (!decoder.open_progressive(engine.kernels, image, most_scans, sample.is_checked)) {
          return Status::kUnsupported;
        }
        if (targets.empty()) return decoder.check_progressive();
      } else if (!targets.empty() && !decoder.open(engine.kernels, image)) {
        return Status::kUnsupported;
      }
      const auto row_of = [&](size_t repeat) { return samples[i + repeat].row; };
      return fill(engine.kernels, decoder, samples[sample.seek_points], targets, count, row_of,
                  augmenting);
    });
  };
  // Each thread should still get a few tasks.
  const size_t most_repeats = std::max<size_t>(samples.size() / (2 * engine.pool.width()), 1);
  const double reading =
      for_each_image(engine, samples, files, stop, work, can_decode_on_cpu, most_repeats);
  const double augmented = augmenting.seconds_per_thread(engine.pool);
  return {reading, decoding.seconds_per_thread(engine.pool) - augmented, augmented};
}

}  // namespace

DecoderUse own_decoder() {
  thread_local std::unique_ptr<Decoder> decoder;
  if (!decoder) decoder = std::make_unique<Decoder>();
  return DecoderUse(*decoder);
}

double for_each_image(Engine& engine, const Samples& samples, FileSet* files, const StopFlag& stop,
                      const std::function<Status(size_t, size_t, Bytes)>& work,
                      bool (*takes)(const Sample&), size_t most_repeats) {
  std::vector<FileSpan> wanted(samples.size());
  for (const Sample& sample : samples) {
    if (!takes(sample) || sample.is_in_memory()) continue;
    require(files && static_cast<size_t>(sample.file) < files->size(), "a sample names no file");
    require(lies_in(INT64_MAX / 2, sample.offset, sample.length) &&
                lies_in(sample.length, sample.image.start, sample.image.size) &&
                lies_in(sample.image.start, 0, sample.cut),
            "an image lies outside its sample");
    wanted[&sample - samples.begin()] = {sample.file, sample.offset, sample.length};
  }
  FileSet::Reads reads(files, std::move(wanted));
  const Samples::Room room(samples, [&](size_t i) {
    return takes(samples[i]) && !samples[i].is_in_memory() ? kept_size(samples[i]) : 0;
  });
  const std::vector<size_t> repeats = repeats_in(samples, takes, most_repeats);
  const nb::gil_scoped_release released;
  StageClock reading;
  const auto read_and_work = [&](size_t i, size_t count) {
    Sample& sample = samples[i];
    Bytes image = samples[sample.image];
    if (!sample.is_in_memory()) {
      if (__atomic_load_n(stop.data(), __ATOMIC_RELAXED)) return Status::kUnsupported;
      const StageClock::Lap lap(reading);
      const Status status = read_sample(engine.kernels, reads, room, i, sample, image);
      if (status != Status::kOk) return status;
    }
    return work(i, count, image);
  };
  const auto status_of = [&](size_t i, size_t count) {
    try {
      return read_and_work(i, count);
    } catch (const std::bad_alloc&) {
      return Status::kOutOfMemory;
    }
  };
  engine.pool.for_each(samples.size(), [&](size_t first) {
    const size_t end = first + repeats[first];
    // A fault may lie in one window only, and must not depend on who shares a batch.
    const bool is_shared = repeats[first] > 1 && status_of(first, repeats[first]) == Status::kOk;
    for (size_t i = first; i < end; ++i) {
      samples[i].status = is_shared ? Status::kOk : status_of(i, 1);
      if (is_shared) samples[i].data = samples[first].data;
    }
  });
  return reading.seconds_per_thread(engine.pool);
}

void SeekPointSearch::run(const Kernels& kernels, Sample& sample, Bytes image,
                          const Samples::Room& room, size_t i) const {
  if (PngHeader png; parse_png(image, png)) {
    sample.is_png = true;
    sample.width = png.width, sample.height = png.height;
    if (!png.has_orientation) sample.orientation = 1;
    return;
  }
  Header header;
  if (!parse_frame(image, header)) return;
  sample.is_progressive = header.has_several_scans;
  if (!sample.is_progressive) sample.components = header.component_count;
  Status status = Status::kOk;
  if (!sample.is_progressive && bytes_per_point > 0 &&
      int64_t{header.width} * header.height <= most_pixels) {
    status = with_decoder([&](Decoder& decoder) {
      thread_local std::vector<uint64_t> points;
      if (!decoder.open(kernels, image)) return Status::kUnsupported;
      const Status walked = decoder.find_seek_points(bytes_per_point, points);
      if (walked != Status::kOk) return walked;
      sample.seek_points = room.span(i, points.size() * sizeof(uint64_t));
      std::memcpy(room.at(i), points.data(), sample.seek_points.size);
      sample.is_walked = true;
      return Status::kOk;
    });
  }
  if (status == Status::kUnsupported) return;
  sample.width = header.width, sample.height = header.height;
  if (!header.has_app1) sample.orientation = 1;
  if (status != Status::kOk) sample.status = status;
}

void bind_decoding(nb::module_& module, nb::class_<Engine>& engine) {
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("nearest", Interpolation::kNearest)
      .value("bilinear", Interpolation::kBilinear)
      .value("bicubic", Interpolation::kBicubic)
      .value("lanczos", Interpolation::kLanczos)
      .value("box", Interpolation::kBox);
  nb::enum_<HeightFirst>(module, "HeightFirst")
      .value("never", HeightFirst::kNever)
      .value("if_thin", HeightFirst::kIfThin)
      .value("if_shrunk", HeightFirst::kIfShrunk);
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
      .def(nb::init<Interpolation, bool, HeightFirst, float>());
  nb::class_<PixelFormat>(module, "PixelFormat")
      .def("__init__",
           [](PixelFormat* self, Color color, Element element, bool channels_last,
              Array<const float, nb::shape<3, 256>> table, bool gray_from_rgb) {
             const auto is_finite = [](float value) { return std::isfinite(value); };
             require(std::all_of(table.data(), table.data() + table.size(), is_finite),
                     "a value of the table is not finite");
             const PixelLayout layout = {color, element, channels_last, false, gray_from_rgb};
             new (self) PixelFormat{layout, normalization_of(table.data(), layout.channels())};
           })
      .def_prop_ro("has_formulas",
                   [](const PixelFormat& self) { return self.normalization.has_formulas; });

  nb::class_<SeekPointSearch>(module, "SeekPointSearch").def(nb::init<size_t, int64_t>());
  nb::class_<Target>(module, "Target")
      .def(nb::init<Crops, Places, const nb::list&, const Resampling&, const PixelFormat&,
                    std::optional<Programs>>(),
           "crops"_a, "places"_a, "blocks"_a, "resampling"_a, "format"_a,
           "programs"_a = nb::none());

  engine.def("check_scans", scans_status).def("as_baseline", rewritten);
  engine
      .def("find_seek_points", find_seek_points, "table"_a.noconvert(), "buffers"_a, "how"_a,
           "needs_orientation"_a)
      .def("decode", decode, "table"_a.noconvert(), "buffers"_a, "files"_a.none(), "targets"_a,
           "stop"_a.noconvert(), "most_scans"_a = 0, "has_background"_a = false)
      .def("fill_from_pixels", fill_from_pixels);
}

}  // namespace ofpipe
