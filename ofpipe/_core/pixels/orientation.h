// EXIF orientation. Images are decoded and resized as they are stored, and turned last, when they
// are smallest.
#pragma once

#include "memory.h"
#include "shared/formats.h"

namespace ofpipe {

// In whole words, as kernels work in whole vectors.
inline void reverse(const uint8_t* in, int count, uint8_t* out) {
  for (int i = 0; i < count; i += 8) {
    const uint64_t word = __builtin_bswap64(load<uint64_t>(in + count - 8 - i));
    std::memcpy(out + i, &word, 8);
  }
}

}  // namespace ofpipe
