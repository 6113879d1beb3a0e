// Reading records, and finding their images and fields.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/samples.h"
#include "records/features.h"
#include "system/file_set.h"

namespace ofpipe {
namespace {

constexpr size_t kLengthField = 8;  // before each record's message

double read(Engine& engine, FileSet& files, Array<const int64_t, nb::shape<-1, 3>> spans,
            Array<const int64_t> starts, Array<uint8_t> out,
            Array<int64_t, nb::shape<2, -1>> results) {
  const size_t count = spans.shape(0);
  require(starts.size() == count && results.shape(1) == count, "the arguments differ in length");
  for (size_t i = 0; i < count; ++i) {
    require(static_cast<size_t>(spans(i, 0)) < files.size(), "a span names no file");
    require(lies_in(out.size(), starts(i), spans(i, 2)), "a span lies outside the buffer");
  }
  const nb::gil_scoped_release released;
  StageClock clock;
  engine.pool.for_each(
      count,
      [&](size_t i) {
        uint8_t* const target = out.data() + starts(i);
        results(1, i) = clock.time([&] {
          results(0, i) = files.read(spans(i, 0), spans(i, 1), spans(i, 2), target);
          return engine.kernels.crc32c(target, spans(i, 2));
        });
      },
      kUrgent);
  return clock.seconds_per_thread(engine.pool);
}

bool find_in_record(Bytes record, const std::string_view* keys, size_t count, Feature* found) {
  return record.size >= kLengthField &&
         find_features({record.data + kLengthField, record.size - kLengthField}, keys, count,
                       found);
}

void find_images(Engine& engine, SampleTable table, const nb::list& buffers, const nb::bytes& key) {
  const Samples samples(table, buffers);
  const std::string_view name(key.c_str(), key.size());
  const nb::gil_scoped_release released;
  engine.pool.for_each(
      samples.size(),
      [&](size_t i) {
        Sample& sample = samples[i];
        if (!sample.is_open() || !sample.is_in_memory() || sample.image.buffer >= 0) return;
        const Bytes record = samples[sample.data];
        Feature feature;
        if (!find_in_record(record, &name, 1, &feature)) return;
        if (feature.kind != Kind::kBytes || feature.count != 1) return;
        const Bytes image = take_bytes_value(feature.encoded);
        sample.image = {sample.data.buffer, sample.data.start + (image.data - record.data),
                        static_cast<int64_t>(image.size)};
      },
      kUrgent);
}

// One key's features, which lie `step` apart.
struct Column {
  const Feature* features;
  size_t count, step;

  template <class Visit>
  void for_each_of(Kind kind, Visit visit) const {
    for (size_t i = 0; i < count; ++i) {
      const Feature& feature = features[i * step];
      if ((feature.kind == Kind::kInt32 ? Kind::kInt64 : feature.kind) == kind) visit(feature);
    }
  }

  // The values of each kind, end to end.
  nb::dict values() const {
    nb::dict result;
    for (const Kind kind : {Kind::kBytes, Kind::kFloat, Kind::kDouble, Kind::kInt64}) {
      size_t total = 0;
      for_each_of(kind, [&](const Feature& feature) { total += feature.count; });
      if (total == 0) continue;
      result[nb::int_(static_cast<int>(kind))] =
          kind == Kind::kBytes ? bytes_values() : numbers(kind, total);
    }
    return result;
  }

  nb::object bytes_values() const {
    nb::list values;
    for_each_of(Kind::kBytes, [&](const Feature& feature) {
      for (Bytes rest = feature.encoded; rest.size > 0;) {
        const Bytes value = take_bytes_value(rest);
        values.append(new_bytes(value.data, value.size));
      }
    });
    return values;
  }

  nb::object numbers(Kind kind, size_t total) const {
    const nb::object memory = checked(PyByteArray_FromStringAndSize(nullptr, total * number_size(kind)));
    auto* out = reinterpret_cast<uint8_t*>(PyByteArray_AsString(memory.ptr()));
    for_each_of(kind, [&](const Feature& feature) { out = copy_numbers(feature, out); });
    return memory;
  }
};

nb::object gather(Engine& engine, SampleTable table, const nb::list& buffers,
                  const std::vector<nb::bytes>& keys,
                  Array<int64_t, nb::shape<-1, 2, -1>> kinds_and_counts) {
  const Samples samples(table, buffers);
  const size_t count = samples.size(), step = keys.size();
  require(kinds_and_counts.shape(0) == step && kinds_and_counts.shape(2) == count,
          "the arguments differ in length");
  std::vector<std::string_view> names;
  for (const nb::bytes& key : keys) names.emplace_back(key.c_str(), key.size());
  std::vector<Feature> features(count * step);
  std::atomic<bool> all_parsed = true;
  {
    const nb::gil_scoped_release released;
    engine.pool.for_each(
        count,
        [&](size_t i) {
          Feature* const found = features.data() + i * step;
          if (samples[i].has_fields() &&
              !find_in_record(samples[samples[i].data], names.data(), step, found)) {
            all_parsed = false;
          }
          for (size_t key = 0; key < step; ++key) {
            kinds_and_counts(key, 0, i) = static_cast<int64_t>(found[key].kind);
            kinds_and_counts(key, 1, i) = static_cast<int64_t>(found[key].count);
          }
        },
        kUrgent);
  }
  if (!all_parsed) return nb::none();
  nb::list columns;
  for (size_t key = 0; key < step; ++key) {
    columns.append(Column{features.data() + key, count, step}.values());
  }
  return columns;
}

}  // namespace

void bind_reading(nb::module_& module, nb::class_<Engine>& engine) {
  nb::class_<FileSet>(module, "FileSet")
      .def("__init__", [](FileSet* self, const std::vector<nb::bytes>& paths, int allowed) {
        std::vector<std::string> names;
        for (const nb::bytes& path : paths) names.emplace_back(path.c_str(), path.size());
        new (self) FileSet(std::move(names), allowed);
      });

  engine
      .def("read", read, "files"_a, "spans"_a, "starts"_a, "out"_a.noconvert(),
           "results"_a.noconvert())
      .def("find_images", find_images, "table"_a.noconvert(), "buffers"_a, "key"_a)
      .def("gather", gather, "table"_a.noconvert(), "buffers"_a, "keys"_a,
           "kinds_and_counts"_a.noconvert());
}

}  // namespace ofpipe
