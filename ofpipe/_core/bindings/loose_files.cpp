// Images that are files, or stretches of files, by themselves: their sizes, keys and bytes.
#include <nanobind/stl/tuple.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "bindings/seek_point_search.h"
#include "system/file_set.h"

namespace ofpipe {
namespace {

// `time` gets that of the last change, in nanoseconds. No program can set it back.
int64_t size_of(const std::string& path, int64_t& time) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return -1;
#ifdef __APPLE__
  const timespec& changed = status.st_ctimespec;
#else
  const timespec& changed = status.st_ctim;
#endif
  time =
      static_cast<int64_t>(static_cast<uint64_t>(changed.tv_sec) * 1'000'000'000 + changed.tv_nsec);
  return status.st_size;
}

// Once the answers prove slow, as on a network disk, more threads ask for the rest.
void file_sizes(const std::string& folder, const nb::bytes& names, Array<const int64_t> starts,
                Array<int64_t> sizes, Array<int64_t> times) {
  constexpr std::chrono::microseconds kQuick(50), kSpare(2000);
  constexpr size_t kMostHelpers = 64;
  const size_t count = starts.size();
  require(sizes.size() == count && times.size() == count, "the arguments differ in length");
  for (size_t i = 0; i < count; ++i) {
    require(lies_in(names.size(), starts(i), 1), "a name lies outside its buffer");
  }
  const char* const text = names.c_str();
  const nb::gil_scoped_release released;
  const FileSet::Waiting waiting;
  std::atomic<size_t> next{0};
  const auto ask = [&](size_t i) {
    try {
      sizes(i) = size_of(folder + (text + starts(i)), times(i));
    } catch (const std::bad_alloc&) {
      sizes(i) = -1;
    }
  };
  const auto ask_all = [&] {
    for (size_t i; (i = next++) < count;) ask(i);
  };
  const auto began = std::chrono::steady_clock::now();
  while (next < count && std::chrono::steady_clock::now() - began < kSpare + next.load() * kQuick) {
    ask(next++);
  }
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() < kMostHelpers && next + 1 < count) helpers.emplace_back(ask_all);
  } catch (const std::exception&) {  // then fewer ask
  }
  ask_all();
  for (std::thread& helper : helpers) helper.join();
}

// FNV-1a.
void hash_names(const nb::bytes& names, Array<uint64_t> hashes) {
  const char *next = names.c_str(), *const end = next + names.size();
  require(static_cast<size_t>(std::count(next, end, '\0')) == hashes.size(),
          "the arguments differ in length");
  for (size_t i = 0; i < hashes.size(); ++i, ++next) {
    uint64_t hash = 0xCBF29CE484222325;
    for (; *next; ++next) hash = (hash ^ static_cast<uint8_t>(*next)) * 0x100000001B3;
    hashes(i) = hash;
  }
}

// One thread reads and surveys an image, while it is in that core's cache.
std::tuple<double, double> read_images(Engine& engine, SampleTable table, const nb::list& buffers,
                                       Array<const int64_t, nb::shape<-1, 3>> spans, FileSet& files,
                                       const SeekPointSearch* search) {
  const Samples samples(table, buffers);
  const HeldBuffers writable(buffers, PyBUF_WRITABLE);
  require(spans.shape(0) == samples.size(), "the arguments differ in length");
  const auto is_wanted = [&](size_t i) {
    return samples[i].is_open() && samples[i].is_in_memory();
  };
  std::vector<FileSpan> wanted(samples.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!is_wanted(i)) continue;
    wanted[i] = {spans(i, 0), spans(i, 1), spans(i, 2)};
    require(static_cast<size_t>(wanted[i].file) < files.size(), "a span names no file");
    require(lies_in(INT64_MAX / 2, wanted[i].offset, wanted[i].length), "a span lies in no file");
    require(samples[samples[i].data].size == static_cast<size_t>(wanted[i].length),
            "a span and its memory differ in length");
  }
  const Samples::Room room(samples, [&](size_t i) {
    return search && is_wanted(i) ? search->room_for(samples[i].image.size) : 0;
  });
  FileSet::Reads reads(&files, std::move(wanted));
  StageClock reading, decoding;
  const nb::gil_scoped_release released;
  const auto task = [&](size_t i) {
    if (!is_wanted(i)) return;
    Sample& sample = samples[i];
    {
      const StageClock::Lap lap(reading);
      sample.error = reads.read(i, const_cast<uint8_t*>(samples[sample.data].data));
    }
    if (sample.error != 0) {
      sample.status = sample.error == kEndOfFile ? Status::kFileEnds : Status::kUnreadable;
    }
    const StageClock::Lap lap(decoding);
    if (search && SeekPointSearch::is_needed(sample)) {
      search->run(engine.kernels, sample, samples[sample.image], room, i);
    }
  };
  engine.pool.for_each(samples.size(), task, kUrgent);
  return {reading.seconds_per_thread(engine.pool), decoding.seconds_per_thread(engine.pool)};
}

}  // namespace

void bind_loose_files(nb::module_& module, nb::class_<Engine>& engine) {
  module.def(
      "file_sizes",
      [](const nb::bytes& folder, const nb::bytes& names, Array<const int64_t> starts,
         Array<int64_t> sizes, Array<int64_t> times) {
        file_sizes({folder.c_str(), folder.size()}, names, starts, sizes, times);
      },
      "folder"_a, "names"_a, "starts"_a, "sizes"_a.noconvert(), "times"_a.noconvert());
  module.def("hash_names", hash_names, "names"_a, "hashes"_a.noconvert());
  engine.def("read_images", read_images, "table"_a.noconvert(), "buffers"_a, "spans"_a, "files"_a,
             "search"_a.none());
}

}  // namespace ofpipe
