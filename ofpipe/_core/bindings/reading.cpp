// Reading OFRecord records, checking them against their index entries, and finding their images.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings/seek_point_search.h"
#include "records/features.h"
#include "records/index_entry.h"
#include "system/file_set.h"

namespace ofpipe {
namespace {

// (file, offset, length) of each sample's record and of its index entry.
using RecordSpans = Array<int64_t, nb::shape<-1, 2, 3>>;
using PartFlags = Array<const bool>;
constexpr size_t kRecord = 0, kEntry = 1;

void require_parts(const RecordSpans& spans, size_t count, const PartFlags& parts) {
  require(spans.shape(0) == count, "the arguments differ in length");
  for (size_t i = 0; i < count; ++i) {
    require(spans(i, kRecord, 0) >= 0 &&
                spans(i, kRecord, 0) / 2 < static_cast<int64_t>(parts.size()) &&
                spans(i, kEntry, 0) == spans(i, kRecord, 0) + 1,
            "a span names no part");
  }
}

bool has_seek_points(const RecordSpans& spans, size_t i, const PartFlags& indexed_parts) {
  return spans(i, kEntry, 2) > IndexEntry::kBareSize && indexed_parts(spans(i, kRecord, 0) / 2);
}

int64_t choose_reads(SampleTable table, RecordSpans spans, PartFlags indexed_parts, bool whole) {
  const Samples samples(table, nb::list());
  require_parts(spans, samples.size(), indexed_parts);
  int64_t size = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!whole && has_seek_points(spans, i, indexed_parts)) {
      Sample& sample = samples[i];
      sample.file = spans(i, kRecord, 0), sample.offset = spans(i, kRecord, 1);
      sample.length = std::exchange(spans(i, kRecord, 2), 0);
    }
    size += spans(i, kRecord, 2) + spans(i, kEntry, 2);
  }
  return size;
}

// A record or an entry, as it was read.
struct Piece {
  Span span;
  Bytes bytes;
  int64_t error, checksum;
};

// False for a record that fails a check.
bool take_entry(Sample& sample, const Piece& record, const Piece& stored, bool is_indexed,
                int64_t most_pixels) {
  const bool is_here = sample.is_in_memory();
  if (record.error != 0) return false;
  if (is_here) sample.data = record.span;
  if (stored.span.size == 0) {
    return record.span.size >= kLengthField &&
           load<int64_t>(record.bytes.data) == record.span.size - kLengthField;
  }
  if (stored.error != 0 || stored.checksum != IndexEntry::kSealed) return false;
  if (stored.span.size < IndexEntry::kBareSize) return false;
  const auto entry = load<IndexEntry>(stored.bytes.data);
  if (is_here && record.checksum != entry.checksum) return false;
  if (!is_indexed || !entry.places_image_in(is_here ? record.span.size : sample.length))
    return true;
  sample.checksum = entry.checksum, sample.cut = entry.feature_start;
  sample.image = {is_here ? record.span.buffer : -1,
                  (is_here ? record.span.start : 0) + entry.image_start,
                  entry.image_end - entry.image_start};
  if (!entry.describes_image(most_pixels)) return true;
  sample.width = entry.width, sample.height = entry.height, sample.orientation = entry.orientation;
  sample.is_checked = true;
  sample.seek_points = {stored.span.buffer, stored.span.start + int64_t{sizeof entry},
                        stored.span.size - IndexEntry::kBareSize};
  return true;
}

void find_image(Sample& sample, Bytes record, std::string_view key) {
  Feature feature;
  const Bytes message = {record.data + kLengthField, record.size - kLengthField};
  if (!find_features(message, &key, 1, &feature)) return;
  if (feature.kind != Kind::kBytes || feature.count != 1) return;
  const Bytes image = take_bytes_value(feature.encoded);
  sample.image = {sample.data.buffer, sample.data.start + (image.data - record.data),
                  static_cast<int64_t>(image.size)};
}

void find_images(SampleTable table, const nb::list& buffers, const nb::bytes& key) {
  const Samples samples(table, buffers);
  for (Sample& sample : samples) {
    const Bytes record = samples[sample.data];
    if (sample.image.buffer >= 0 || record.size < kLengthField) continue;
    find_image(sample, record, {key.c_str(), key.size()});
  }
}

// One thread takes a record through all steps, while it is in that core's cache.
// The spans lie end to end in one buffer, or each has its own.
std::tuple<std::vector<size_t>, std::vector<size_t>, double, double> take_records(
    Engine& engine, SampleTable table, const nb::list& buffers, RecordSpans spans,
    PartFlags indexed_parts, FileSet* files, Array<int64_t, nb::shape<2, -1>> results,
    const std::optional<nb::bytes>& image_key, const SeekPointSearch& search) {
  const Samples samples(table, buffers);
  const size_t count = samples.size();
  require_parts(spans, count, indexed_parts);
  const bool are_apart = buffers.size() == 2 * count;
  require(results.shape(1) == 2 * count && (are_apart || buffers.size() == 1),
          "the arguments differ in length");
  require(!files || files->size() == 2 * indexed_parts.size(), "parts and files differ in number");
  const HeldBuffers memory(buffers, files ? PyBUF_WRITABLE : PyBUF_SIMPLE);
  std::vector<Span> places(2 * count);
  for (int64_t at = 0, start = 0; at < static_cast<int64_t>(places.size()); ++at) {
    places[at] = {are_apart ? at : 0, are_apart ? 0 : start, spans(at / 2, at % 2, 2)};
    samples.require_valid(places[at]);
    start += places[at].size;
  }
  const std::string_view key(image_key ? image_key->c_str() : "",
                             image_key ? image_key->size() : 0);
  const auto may_search = [&](size_t i) {
    return image_key && !has_seek_points(spans, i, indexed_parts);
  };
  const Samples::Room room(
      samples, [&](size_t i) { return may_search(i) ? search.room_for(spans(i, kRecord, 2)) : 0; });
  std::vector<FileSpan> wanted(2 * count);
  for (size_t at = 0; at < wanted.size(); ++at) {
    wanted[at] = {spans(at / 2, at % 2, 0), spans(at / 2, at % 2, 1), spans(at / 2, at % 2, 2)};
    require(lies_in(INT64_MAX / 2, wanted[at].offset, wanted[at].length), "a span lies in no file");
  }
  FileSet::Reads reads(files, std::move(wanted));
  StageClock reading, decoding;
  const auto piece = [&](size_t i, size_t which) {
    const size_t at = 2 * i + which;
    const Span span = places[at];
    const Bytes bytes = samples[span];
    const StageClock::Lap lap(reading);
    if (files) results(0, at) = reads.read(at, const_cast<uint8_t*>(bytes.data));
    results(1, at) = spans(i, kEntry, 2) ? engine.kernels.crc32c(bytes.data, bytes.size) : 0;
    return Piece{span, bytes, results(0, at), results(1, at)};
  };
  enum Outcome : uint8_t { kFine, kBad, kNoImage };
  std::vector<Outcome> outcomes(count);
  const auto take = [&](size_t i) {
    Sample& sample = samples[i];
    if (!sample.is_open()) return;
    const Piece record = piece(i, kRecord), stored = piece(i, kEntry);
    const bool is_indexed = indexed_parts(spans(i, kRecord, 0) / 2);
    const bool is_good = take_entry(sample, record, stored, is_indexed, search.most_pixels);
    if (!sample.is_in_memory()) return;
    if (!is_good || record.span.size < kLengthField) return void(outcomes[i] = kBad);
    if (!image_key) return;
    const StageClock::Lap lap(decoding);
    if (sample.image.buffer < 0) find_image(sample, record.bytes, key);
    if (sample.image.buffer < 0) outcomes[i] = kNoImage;
    if (may_search(i) && SeekPointSearch::is_needed(sample)) {
      search.run(engine.kernels, sample, samples[sample.image], room, i);
    }
  };
  {
    const nb::gil_scoped_release released;
    engine.pool.for_each(count, take, kUrgent);
  }
  std::vector<size_t> bad, imageless;
  for (size_t i = 0; i < count; ++i) {
    if (outcomes[i] != kFine) (outcomes[i] == kBad ? bad : imageless).push_back(i);
  }
  return {bad, imageless, reading.seconds_per_thread(engine.pool),
          decoding.seconds_per_thread(engine.pool)};
}

}  // namespace

void bind_reading(nb::module_& module, nb::class_<Engine>& engine) {
  module.def("find_images", find_images, "table"_a.noconvert(), "buffers"_a, "key"_a);
  module.def("choose_reads", choose_reads, "table"_a.noconvert(), "spans"_a.noconvert(),
             "indexed_parts"_a, "whole"_a);
  engine.def("take_records", take_records, "table"_a.noconvert(), "buffers"_a, "spans"_a,
             "indexed_parts"_a, "files"_a.none(), "results"_a.noconvert(), "image_key"_a.none(),
             "search"_a);
}

}  // namespace ofpipe
