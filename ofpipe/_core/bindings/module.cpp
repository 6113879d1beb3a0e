// Python's view of the core. _native.pyi says what each call does.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/engine.h"

namespace ofpipe {
namespace {

const Kernels& kernels_named(const std::string& name) {
  if (name == portable_kernels().name) return portable_kernels();
  require(avx2_kernels() && name == avx2_kernels()->name, "these kernels cannot run here");
  return *avx2_kernels();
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
  bind_decoding(module, engine);
  bind_image_steps(engine);

  module.def("kernel_levels", [] {
    std::vector<std::string> names = {portable_kernels().name};
    if (avx2_kernels()) names.emplace_back(avx2_kernels()->name);
    return names;
  });
}
