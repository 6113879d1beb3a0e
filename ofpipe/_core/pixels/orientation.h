// EXIF orientation. Images are decoded and resized as they are stored, and turned last, when they
// are smallest.
#pragma once

#include "memory.h"

namespace ofpipe {

// From the stored image to the upright one: transpose first, then mirror.
struct Orientation {
  bool transposed, mirror_x, mirror_y;

  static Orientation of_exif(int number) {
    return {number >= 5, number == 2 || number == 3 || number == 6 || number == 7,
            number == 3 || number == 4 || number == 7 || number == 8};
  }
};

// In whole words, as kernels work in whole vectors.
inline void reverse(const uint8_t* in, int count, uint8_t* out) {
  for (int i = 0; i < count; i += 8) {
    const uint64_t word = __builtin_bswap64(load<uint64_t>(in + count - 8 - i));
    std::memcpy(out + i, &word, 8);
  }
}

}  // namespace ofpipe
