// The entries of the index that loading makes: packing them, and checking them before their use.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/samples.h"
#include "records/features.h"
#include "records/index_entry.h"

namespace ofpipe {
namespace {

using Spans = Array<const int64_t, nb::shape<-1, 3>>;

enum Verdict : int8_t { kNoEntry, kTaken, kUseless, kDamaged };

// These entries hold no label, and have this in place of its kind for a PNG file that the core has
// found whole.
constexpr uint16_t kWholePng = 1;

// What an entry must have, to be of use.
struct Wants {
  bool seek_points, orientation;
  int64_t most_pixels;
};

// `stored` lies at `span`. `place` is the sample's (file, offset, length), unless it is in memory.
Verdict take_entry(const Kernels& kernels, const Samples& samples, Sample& sample, Span span,
                   const int64_t* place, const Wants& wants) {
  const Bytes stored = samples[span], data = samples[sample.data];
  if (span.size < IndexEntry::kBareSize || (span.size - IndexEntry::kBareSize) % 8 != 0 ||
      kernels.crc32c(stored.data, stored.size) != IndexEntry::kSealed) {
    return kDamaged;
  }
  const auto entry = load<IndexEntry>(stored.data);
  const int64_t length = place ? place[2] : sample.data.size;
  const int64_t image_size = int64_t{entry.image_end} - entry.image_start;
  const bool is_file = entry.feature_start == 0 && entry.image_start == 0 && image_size == length;
  const uint64_t pixels = uint64_t{entry.width} * entry.height;
  const int64_t points = span.size - IndexEntry::kBareSize;
  if (!(is_file || entry.places_image_in(length)) || pixels == 0 ||
      pixels > static_cast<uint64_t>(wants.most_pixels) || entry.orientation > 8 ||
      (wants.orientation && entry.orientation == 0)) {
    return kUseless;
  }
  const bool is_png = points == 0 && entry.label_kind == kWholePng;
  if (wants.seek_points && points == 0 && !is_png) return kNoEntry;
  if (place) {
    sample.file = place[0], sample.offset = place[1], sample.length = length;
    sample.checksum = entry.checksum, sample.cut = entry.feature_start;
    sample.image = {-1, entry.image_start, image_size};
  } else if (sample.image.size != image_size ||
             kernels.crc32c(data.data, data.size) != entry.checksum) {
    return kUseless;
  }
  sample.width = entry.width, sample.height = entry.height, sample.orientation = entry.orientation;
  sample.seek_points = {span.buffer, span.start + int64_t{sizeof entry}, points};
  if (is_png) sample.is_png = sample.is_checked = true;
  return kTaken;
}

void take_entries(Engine& engine, SampleTable table, const nb::list& buffers, Spans entries,
                  const std::optional<Spans>& places, bool seek_points, bool orientation,
                  int64_t most_pixels, Array<int8_t> verdicts) {
  const Samples samples(table, buffers);
  const size_t count = samples.size();
  require(entries.shape(0) == count && verdicts.size() == count &&
              (!places || places->shape(0) == count),
          "the arguments differ in length");
  std::vector<Span> spans(count);
  for (size_t i = 0, start = 0; i < count; start += spans[i++].size) {
    spans[i] = {static_cast<int64_t>(buffers.size()) - 1, static_cast<int64_t>(start),
                entries(i, 2)};
    require(spans[i].buffer >= 0, "the entries have no buffer");
    samples.require_valid(spans[i]);
  }
  const auto take = [&](size_t i) {
    const bool is_wanted = samples[i].is_open() && spans[i].size > 0;
    verdicts(i) = is_wanted ? take_entry(engine.kernels, samples, samples[i], spans[i],
                                         places ? places->data() + 3 * i : nullptr,
                                         {seek_points, orientation, most_pixels})
                            : kNoEntry;
  };
  if (places) {  // that takes less time than waking the pool
    for (size_t i = 0; i < count; ++i) take(i);
    return;
  }
  const nb::gil_scoped_release released;
  engine.pool.for_each(count, take, kUrgent);
}

// Without its checksums. Empty for a record whose image cannot be cut out of it.
std::optional<IndexEntry> entry_of(const Samples& samples, const Sample& sample) {
  const Bytes data = samples[sample.data];
  const int64_t start = sample.image.start - sample.data.start, end = start + sample.image.size;
  if (sample.data.buffer < 0 || sample.image.buffer != sample.data.buffer ||
      !lies_in(data.size, start, sample.image.size) || data.size > UINT32_MAX) {
    return {};
  }
  int64_t cut = 0;
  if (start > 0) {
    if (start < kLengthField) return {};
    cut =
        start_of_feature({data.data + kLengthField, data.size - kLengthField}, end - kLengthField);
    if (cut < 0) return {};
    cut += kLengthField;
  }
  IndexEntry entry = {};
  entry.feature_start = cut, entry.image_start = start, entry.image_end = end;
  entry.width = sample.width, entry.height = sample.height, entry.orientation = sample.orientation;
  if (sample.is_png && sample.is_checked) entry.label_kind = kWholePng;
  return entry;
}

nb::object pack_entries(Engine& engine, SampleTable table, const nb::list& buffers,
                        Array<const int64_t> rows, Array<int64_t> sizes) {
  const Samples samples(table, buffers);
  require(sizes.size() == rows.size(), "the arguments differ in length");
  std::vector<std::optional<IndexEntry>> entries(rows.size());
  std::vector<size_t> starts = {0};
  for (size_t i = 0; i < rows.size(); ++i) {
    require(static_cast<size_t>(rows(i)) < samples.size(), "there is no such row");
    const Sample& sample = samples[rows(i)];
    entries[i] = entry_of(samples, sample);
    sizes(i) = entries[i] ? IndexEntry::kBareSize + samples[sample.seek_points].size : 0;
    starts.push_back(starts[i] + sizes(i));
  }
  const nb::object packed = new_bytes(nullptr, starts.back());
  auto* const memory = reinterpret_cast<uint8_t*>(PyBytes_AsString(packed.ptr()));
  const auto pack = [&](size_t i) {
    if (!entries[i]) return;
    const Sample& sample = samples[rows(i)];
    const Bytes data = samples[sample.data], points = samples[sample.seek_points];
    uint8_t* const out = memory + starts[i];
    entries[i]->checksum = engine.kernels.crc32c(data.data, data.size);
    std::memcpy(out, &*entries[i], sizeof(IndexEntry));
    uint8_t* const end = std::copy_n(points.data, points.size, out + sizeof(IndexEntry));
    const uint32_t seal = engine.kernels.crc32c(out, end - out);
    std::memcpy(end, &seal, sizeof seal);
  };
  {
    const nb::gil_scoped_release released;
    engine.pool.for_each(rows.size(), pack, kUrgent);
  }
  return packed;
}

}  // namespace

void bind_cached_entries(nb::class_<Engine>& engine) {
  engine.def("take_entries", take_entries, "table"_a.noconvert(), "buffers"_a, "entries"_a,
             "places"_a.none(), "seek_points"_a, "orientation"_a, "most_pixels"_a,
             "verdicts"_a.noconvert());
  engine.def("pack_entries", pack_entries, "table"_a.noconvert(), "buffers"_a, "rows"_a,
             "sizes"_a.noconvert());
}

}  // namespace ofpipe
