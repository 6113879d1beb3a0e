#pragma once

#include <cstdint>

namespace ofpipe {

// What became of one image. Python turns these into messages (ofpipe/_backends/native.py).
enum class Status : int32_t {
  kOk = 0,
  kUnsupported = 1,  // not ours to judge: Pillow decodes or refuses it
  kTruncated = 2,
  kCorrupt = 3,
  kBadSeekPoints = 4,
  kBadCrop = 5,
  kOutOfMemory = 6,
};

}  // namespace ofpipe
