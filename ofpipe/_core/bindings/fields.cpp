// Gathering the fields of OFRecord records.
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/samples.h"
#include "records/features.h"
#include "records/index_entry.h"

namespace ofpipe {
namespace {

// For fewer records, waking the pool would take longer than the work.
constexpr size_t kLeastForPool = 512, kRecordsPerTask = 64;

bool find_in_record(const Samples& samples, size_t i, const std::string_view* keys, size_t count,
                    Feature* found) {
  constexpr size_t kAhead = 4, kEnds = 384;  // most features lie before or after the image
  if (i + kAhead < samples.size()) {
    const Bytes later = samples[samples[i + kAhead].data];
    prefetch(later.data, 0, std::min(later.size, kEnds));
    if (later.size > kEnds) prefetch(later.data, later.size - kEnds, kEnds + 63);
  }
  const Bytes record = samples[samples[i].data];
  return record.size >= kLengthField &&
         find_features({record.data + kLengthField, record.size - kLengthField}, keys, count,
                       found);
}

Kind widened(Kind kind) { return kind == Kind::kInt32 ? Kind::kInt64 : kind; }

// One key's features, which lie `step` apart.
struct Column {
  const Feature* features;
  size_t count, step;

  template <class Visit>
  void for_each_of(Kind kind, Visit visit) const {
    for (size_t i = 0; i < count; ++i) {
      const Feature& feature = features[i * step];
      if (widened(feature.kind) == kind) visit(feature);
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

  // The kind that all have their values in, and the count that all have; either is -1 if none is.
  // Both are -1 if a feature is absent.
  std::pair<int64_t, int64_t> shape() const {
    int64_t kind = 0, length = count ? features[0].count : 0;
    for (size_t i = 0; i < count; ++i) {
      const Feature& feature = features[i * step];
      const auto own = static_cast<int64_t>(widened(feature.kind));
      if (feature.kind == Kind::kAbsent) return {-1, -1};
      if (feature.count > 0) kind = kind == 0 || kind == own ? own : -1;
      if (static_cast<int64_t>(feature.count) != length) length = -1;
    }
    return {kind, length};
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
    const nb::object memory =
        checked(PyByteArray_FromStringAndSize(nullptr, total * number_size(kind)));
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
  std::atomic<bool> is_unusual{false};
  const auto find = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      Feature* const found = features.data() + i * step;
      if (samples[i].has_fields() && !find_in_record(samples, i, names.data(), step, found)) {
        is_unusual = true;
      }
      for (size_t key = 0; key < step; ++key) {
        kinds_and_counts(key, 0, i) = static_cast<int64_t>(found[key].kind);
        kinds_and_counts(key, 1, i) = static_cast<int64_t>(found[key].count);
      }
    }
  };
  if (count < kLeastForPool) {
    find(0, count);
  } else {
    const auto task = [&](size_t number) {
      find(number * kRecordsPerTask, std::min((number + 1) * kRecordsPerTask, count));
    };
    const nb::gil_scoped_release released;
    engine.pool.for_each(ceil_div(count, kRecordsPerTask), task, kUrgent);
  }
  if (is_unusual) return nb::none();
  nb::list columns;
  for (size_t key = 0; key < step; ++key) {
    const Column column = {features.data() + key, count, step};
    const auto [kind, length] = column.shape();
    columns.append(nb::make_tuple(column.values(), kind, length));
  }
  return columns;
}

}  // namespace

void bind_fields(nb::class_<Engine>& engine) {
  engine.def("gather", gather, "table"_a.noconvert(), "buffers"_a, "keys"_a,
             "kinds_and_counts"_a.noconvert());
}

}  // namespace ofpipe
