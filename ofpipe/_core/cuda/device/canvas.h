// The image that one block of threads is augmenting.
#pragma once

#include "cuda/device/output.h"
#include "cuda/device/thread.h"
#include "shared/warp_samples.h"

namespace ofpipe::cuda {

// The bytes that any operation may need beside the two tiles.
inline uint64_t scratch_size(Size size) {
  const Size padded = {size.width + 2 * PackedImage::kMargin,
                       size.height + 2 * PackedImage::kMargin};
  return sizeof(uint64_t) * padded.area();
}

// All threads of the block make the same calls, each of which ends when all have done their part.
struct Canvas {
  Thread thread;
  Size size;
  uint32_t *pixels, *spare;
  uint8_t* scratch;

  int area() const { return size.width * size.height; }
  uint32_t at(int x, int y) const { return pixels[y * size.width + x]; }

  template <class Work>
  void for_each(int count, Work work) const {
    for (int i = thread.number; i < count; i += thread.block_size) work(i);
    thread.wait_for_block();
  }

  // Each pixel from itself alone.
  template <class Function>
  void map(Function function) const {
    for_each(area(), [&](int i) { pixels[i] = function(pixels[i]); });
  }

  // Each pixel of a new image from its (x, y).
  template <class Function>
  void redraw(Size new_size, Function function) {
    const int width = new_size.width;
    for_each(width * new_size.height, [&](int i) { spare[i] = function(i % width, i / width); });
    turn_over(), size = new_size;
  }

  void turn_over() {
    uint32_t* const drawn = spare;
    spare = pixels, pixels = drawn;
  }
};

}  // namespace ofpipe::cuda
