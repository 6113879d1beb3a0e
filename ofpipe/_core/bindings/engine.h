// What the bindings share. Each checks its arguments, drops the GIL and runs a batch.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "kernels/kernels.h"
#include "memory.h"
#include "system/thread_pool.h"

namespace ofpipe {

namespace nb = nanobind;
using namespace nb::literals;

constexpr size_t kMostCachedBytes = 8 << 20;  // a larger output is written past the cache
constexpr bool kUrgent = true;

struct Engine {
  const Kernels& kernels;
  ThreadPool pool;
};

void bind_planning(nb::module_& module);
void bind_fields(nb::class_<Engine>& engine);
void bind_files(nb::module_& module);
void bind_reading(nb::module_& module, nb::class_<Engine>& engine);
void bind_loose_files(nb::module_& module, nb::class_<Engine>& engine);
void bind_cached_entries(nb::class_<Engine>& engine);
void bind_decoding(nb::module_& module, nb::class_<Engine>& engine);
void bind_augmenting(nb::module_& module, nb::class_<Engine>& engine);
void bind_packing(nb::module_& module, nb::class_<Engine>& engine);
void bind_image_steps(nb::class_<Engine>& engine);
void bind_deferred(nb::module_& module, nb::class_<Engine>& engine);
void bind_png(nb::module_& module, nb::class_<Engine>& engine);
void bind_masks(nb::class_<Engine>& engine);
void bind_single(nb::class_<Engine>& engine);
void bind_shared_memory(nb::module_& module);

template <class T, class Shape = nb::shape<-1>>
using Array = nb::ndarray<T, Shape, nb::c_contig, nb::device::cpu>;

inline void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

inline bool lies_in(size_t size, int64_t start, int64_t length) {
  return start >= 0 && length >= 0 && length <= static_cast<int64_t>(size) - start;
}

// Unlike nanobind's own constructors, these raise where there is no memory, and do not abort.
inline nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

inline nb::object new_bytes(const uint8_t* data, size_t size) {
  return checked(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(data), size));
}

inline Bytes bytes_of(const nb::bytes& object) {
  return {reinterpret_cast<const uint8_t*>(object.c_str()), object.size()};
}

// Holds the memory of a list of bytes-like objects, so that it can be read without the GIL.
class HeldBuffers {
 public:
  explicit HeldBuffers(const nb::list& objects, int flags = PyBUF_SIMPLE) : views_(objects.size()) {
    for (size_t i = 0; i < views_.size(); ++i) {
      if (PyObject_GetBuffer(objects[i].ptr(), &views_[i].view, flags) != 0) {
        throw nb::python_error();
      }
    }
  }

  HeldBuffers(const HeldBuffers&) = delete;

  size_t size() const { return views_.size(); }

  Bytes operator[](size_t i) const {
    const Py_buffer& view = views_[i].view;
    return {static_cast<const uint8_t*>(view.buf), static_cast<size_t>(view.len)};
  }

 private:
  struct Held {
    Py_buffer view = {};
    ~Held() { PyBuffer_Release(&view); }
  };
  std::vector<Held> views_;
};

}  // namespace ofpipe
