#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "shared/basics.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the core reads little-endian words");

namespace ofpipe {

// For memory that is needed soon and that the processor would not see coming. It may lie anywhere.
[[gnu::always_inline]] inline void prefetch(const void* base, ptrdiff_t offset, size_t size) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(base) + offset;
  for (size_t i = 0; i < size; i += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(start + i));
}

constexpr int power_of_two_from(int least) {
  int power = 1;
  while (power < least) power *= 2;
  return power;
}

// Reusable working memory. Kernels work in whole vectors, so they may touch kMargin bytes on
// either side of what was asked for.
class Scratch {
 public:
  static constexpr size_t kMargin = 128;

  // It starts a cache line. The content is unspecified after each call.
  uint8_t* reserve(size_t size) {
    const bool oversized = capacity_ > kKeptBytes && size < capacity_ / 16;
    if (!memory_ || size > capacity_ || oversized || kExactFit) {
      memory_.reset();
      capacity_ = kExactFit ? size : size + size / 4;
      memory_.reset(static_cast<uint8_t*>(std::calloc(capacity_ + 2 * kMargin + kSlack, 1)));
      if (!memory_) throw std::bad_alloc();
    }
    return memory_.get() + kMargin + (-reinterpret_cast<uintptr_t>(memory_.get()) & kSlack);
  }

  // Gives the memory back if it is more than a thread should keep between images.
  void trim() {
    if (capacity_ > kKeptBytes) memory_.reset(), capacity_ = 0;
  }

 private:
  struct Free {
    void operator()(uint8_t* memory) const { std::free(memory); }
  };
  static constexpr size_t kKeptBytes = size_t{64} << 20;
#ifdef OFPIPE_EXACT_SCRATCH  // spare capacity would hide overruns from the sanitizers
  static constexpr bool kExactFit = true;
#else
  static constexpr bool kExactFit = false;
#endif
  static constexpr size_t kSlack = kExactFit ? 0 : 63;

  std::unique_ptr<uint8_t, Free> memory_;
  size_t capacity_ = 0;
};

}  // namespace ofpipe
