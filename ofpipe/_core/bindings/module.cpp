// Python's view of the core. _native.pyi says what each call does.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>
#include <unistd.h>

#include <exception>

#include "bindings/samples.h"

namespace ofpipe {
namespace {

const Kernels& kernels_named(const std::string& name) {
  const Kernels* named = nullptr;
  for (const Kernels* level : kernel_levels()) named = name == level->name ? level : named;
  require(named, "these kernels cannot run here");
  return *named;
}

// At exit, Python ends a daemon thread that asks for the GIL by unwinding it, which a C++ frame
// turns into std::terminate.
void park_threads_that_python_ends() {
  static const pthread_t exiting = pthread_self();
  static const std::terminate_handler usual = std::get_terminate();
  std::set_terminate([] {
    while (!pthread_equal(pthread_self(), exiting)) pause();
    usual();
  });
}

}  // namespace
}  // namespace ofpipe

NB_MODULE(_native, module) {
  using namespace ofpipe;
  nb::set_leak_warnings(false);  // a loader that is alive at exit is no leak

  nb::class_<Engine> engine(module, "Engine");
  engine.def(
      "__init__",
      [](Engine* self, int threads, const std::string& kernels) {
        new (self) Engine{kernels_named(kernels), ThreadPool(threads)};
      },
      "threads"_a, "kernels"_a);
  bind_planning(module);
  bind_fields(engine);
  bind_files(module);
  bind_reading(module, engine);
  bind_augmenting(module, engine);
  bind_decoding(module, engine);
  bind_loose_files(module, engine);
  bind_cached_entries(engine);
  bind_packing(module, engine);
  bind_image_steps(engine);
  bind_deferred(module, engine);
  bind_png(module, engine);
  bind_masks(engine);
  bind_single(engine);
  bind_shared_memory(module);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(park_threads_that_python_ends));

  // Python needs both without a core too, so it has its own copies; a test holds them equal.
  nb::enum_<Status>(module, "Status")
      .value("DONE", Status::kOk)
      .value("OPEN", Status::kUnsupported)
      .value("TRUNCATED_SCAN", Status::kTruncated)
      .value("CORRUPT_SCAN", Status::kCorrupt)
      .value("WRONG_SEEK_POINTS", Status::kBadSeekPoints)
      .value("WRONG_SIZE", Status::kBadCrop)
      .value("FILE_ENDS", Status::kFileEnds)
      .value("WRONG_CHECKSUM", Status::kWrongChecksum)
      .value("NO_MEMORY", Status::kOutOfMemory)
      .value("UNREADABLE", Status::kUnreadable);
  nb::dict offsets;
#define OFPIPE_COLUMN(name) offsets[#name] = offsetof(Sample, name)
  OFPIPE_COLUMN(status), OFPIPE_COLUMN(error), OFPIPE_COLUMN(row), OFPIPE_COLUMN(file);
  OFPIPE_COLUMN(offset), OFPIPE_COLUMN(length), OFPIPE_COLUMN(checksum), OFPIPE_COLUMN(cut);
  OFPIPE_COLUMN(data), OFPIPE_COLUMN(image), OFPIPE_COLUMN(seek_points), OFPIPE_COLUMN(width);
  OFPIPE_COLUMN(height), OFPIPE_COLUMN(orientation), OFPIPE_COLUMN(components);
  OFPIPE_COLUMN(is_walked), OFPIPE_COLUMN(is_checked), OFPIPE_COLUMN(is_progressive);
  OFPIPE_COLUMN(is_png);
  module.attr("sample_offsets") = offsets;

  module.def("kernel_levels", [] {
    std::vector<std::string> names;
    for (const Kernels* level : kernel_levels()) names.emplace_back(level->name);
    return names;
  });
}
