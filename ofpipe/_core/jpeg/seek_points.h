// Seek points: the decoder's state at evenly spaced MCUs. docs/formats.md gives the stored form.
#pragma once

#include "memory.h"

namespace ofpipe {

struct SeekPoint {
  static constexpr int kPositionBits = 31, kDcBits = 11;
  static constexpr int kDcLimit = 1 << (kDcBits - 1);
  static constexpr size_t kPositionLimit = size_t{1} << kPositionBits;

  size_t bit = 0;  // in ScanBits
  int dc[3] = {};  // the predictors

  bool fits() const {
    for (const int value : dc) {
      if (value < -kDcLimit || value >= kDcLimit) return false;
    }
    return bit < kPositionLimit;
  }

  uint64_t pack() const {
    uint64_t word = bit;
    for (int c = 0; c < 3; ++c) {
      word |= static_cast<uint64_t>(dc[c] + kDcLimit) << (kPositionBits + kDcBits * c);
    }
    return word;
  }

  static SeekPoint unpack(uint64_t word) {
    SeekPoint point;
    point.bit = word % kPositionLimit;
    for (int c = 0; c < 3; ++c) {
      const uint64_t field = (word >> (kPositionBits + kDcBits * c)) % (1 << kDcBits);
      point.dc[c] = static_cast<int>(field) - kDcLimit;
    }
    return point;
  }
};

// MCUs from one point to the next. It follows from the count, so it needs no storing.
inline int seek_stride(int mcu_count, int point_count) { return ceil_div(mcu_count, point_count); }

}  // namespace ofpipe
