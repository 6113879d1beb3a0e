#pragma once

#include <cstdint>

namespace ofpipe {

// What became of one image. ofpipe/_sources/samples.py has the same numbers, and their messages.
enum class Status : int64_t {
  kOk = 0,
  kUnsupported = 1,  // not ours to judge: the next back end decodes or refuses it
  kTruncated = 2,
  kCorrupt = 3,
  kBadSeekPoints = 4,
  kBadCrop = 5,
  kFileEnds = 6,
  kWrongChecksum = 7,
  kOutOfMemory = 8,
  kUnreadable = 9,
};

}  // namespace ofpipe
