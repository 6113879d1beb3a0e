// Going through the images of a table of samples, wherever they lie.
#pragma once

#include <functional>

#include "bindings/samples.h"
#include "decoder.h"
#include "system/file_set.h"

namespace ofpipe {

using StopFlag = Array<const uint8_t, nb::shape<1>>;

inline bool can_decode(const Sample& sample) {
  return sample.is_open() && sample.seek_points.size > 0;
}

// A progressive JPEG and a PNG have no seek points, and only the CPU decodes them.
inline bool can_decode_on_cpu(const Sample& sample) {
  return can_decode(sample) ||
         (sample.is_open() && (sample.is_png || (sample.is_in_memory() && sample.is_progressive)));
}

// This thread's own.
DecoderUse own_decoder();

// Gives each sample that it `takes` the status of work(i, count, image), on the pool and without
// the GIL. One that lies in a file is read and checked just before. Gives the time of that reading.
// The `count` samples from i on are repeats of one, and share that read.
double for_each_image(Engine& engine, const Samples& samples, FileSet* files, const StopFlag& stop,
                      const std::function<Status(size_t, size_t, Bytes)>& work,
                      bool (*takes)(const Sample&) = can_decode, size_t most_repeats = 1);

}  // namespace ofpipe
