// Mappings of shared memory. Python's own would each keep a file open.
#include <sys/mman.h>

#include "bindings/engine.h"

namespace ofpipe {
namespace {

struct Mapping {
  void* start;
  size_t size;
};

nb::ndarray<nb::numpy, uint8_t, nb::shape<-1>> map_shared(int descriptor, size_t size) {
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  const nb::capsule owner(new Mapping{start, size}, [](void* held) noexcept {
    const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(held));
    munmap(mapping->start, mapping->size);
  });
  return {start, {size}, owner};
}

void discard_pages([[maybe_unused]] Array<uint8_t> pages) {
#ifdef MADV_REMOVE
  const nb::gil_scoped_release released;
  madvise(pages.data(), pages.size(), MADV_REMOVE);
#endif
}

}  // namespace

void bind_shared_memory(nb::module_& module) {
  module.def("map_shared", map_shared).def("discard_pages", discard_pages, "pages"_a.noconvert());
}

}  // namespace ofpipe
