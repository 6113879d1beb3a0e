// The arithmetic of the filters.
#pragma once

#include <algorithm>
#include <cstdint>

namespace ofpipe {

// Weight t is for the two samples t to either side, so the centre's counts twice.
struct SymmetricTaps {
  static constexpr int kHalf = 1 << 14;    // the sum of the weights
  static constexpr int kFractionBits = 6;  // of the values between the two passes

  const int16_t* weights;
  int reach;
};

// One weight for the samples within `reach`, which is below 64, and one for the next on each side.
struct BoxTaps {
  static constexpr int kOne = 1 << 24;

  int reach, inner_weight, outer_weight;
};

// Pillow's SMOOTH, from the sum of the nine samples and the one at their centre.
inline uint8_t smoothed(int nine, int centre) {
  return static_cast<uint8_t>(static_cast<uint16_t>(nine + 4 * centre + 6) / 13);
}

// One step of a Gaussian's sum. The first pass shifts its pairs up by kFractionBits.
inline int16_t plus_pair(int16_t sum, int pair, int weight) {
  return static_cast<int16_t>(sum + ((static_cast<int16_t>(pair) * weight + (1 << 14)) >> 15));
}

// Of the second pass's sum.
inline uint8_t gaussian_sample(int sum) {
  constexpr int kBits = SymmetricTaps::kFractionBits;
  return static_cast<uint8_t>(std::min((sum + (1 << (kBits - 1))) >> kBits, 255));
}

inline uint8_t box_sample(uint32_t inner_sum, uint32_t outer_sum, BoxTaps taps) {
  const uint32_t total = inner_sum * taps.inner_weight + outer_sum * taps.outer_weight;
  return static_cast<uint8_t>((total + BoxTaps::kOne / 2) / BoxTaps::kOne);
}

}  // namespace ofpipe
