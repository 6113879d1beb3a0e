// Finds out what an index would tell of an image in memory.
#pragma once

#include "bindings/samples.h"

namespace ofpipe {

struct SeekPointSearch {
  size_t bytes_per_point;  // 0 reads only the header
  int64_t most_pixels;     // a larger image is not walked

  // For the seek points of an image of up to `size` bytes.
  size_t room_for(int64_t size) const {
    return bytes_per_point ? sizeof(uint64_t) * (size / bytes_per_point + 1) : 0;
  }

  static bool is_needed(const Sample& sample) {
    return sample.is_open() && sample.image.buffer >= 0 && sample.seek_points.size == 0 &&
           sample.components == 0 && !sample.is_progressive && !sample.is_png;
  }

  // Of a sample that needs it, whose seek points go to place `i` of the room.
  void run(const Kernels& kernels, Sample& sample, Bytes image, const Samples::Room& room,
           size_t i) const;
};

}  // namespace ofpipe
