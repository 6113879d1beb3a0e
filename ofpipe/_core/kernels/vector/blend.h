// Weighted sums, two taps at a time.
#pragma once

#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {

// Calls `work` with the number of pairs of taps as a constant, where it is a usual one.
template <int kPairs = 1, class Work>
OFPIPE_INLINE void with_pairs(int taps, Work work) {
  if constexpr (kPairs > 4) {
    work([taps] { return (taps + 1) / 2; });
  } else {
    taps <= 2 * kPairs ? work([] { return kPairs; }) : with_pairs<kPairs + 1>(taps, work);
  }
}

// Sums by both parts of the weights, as Filter::Split has them.
struct SplitSums {
  I32 high = {}, low = {};

  OFPIPE_INLINE void add(I16 samples, I16 high_weights, I16 low_weights) {
    high = add_dot(high, samples, high_weights), low = add_dot(low, samples, low_weights);
  }

  // The parts may wrap around, but this fits.
  OFPIPE_INLINE I32 whole() const { return I32((U32(high) << 8) + U32(low)); }
};

// As to_sample, but not yet clipped from above. Rounding the last bit away after packing spares
// adding a half to each sum.
OFPIPE_INLINE I16 packed_sums(I32 first, I32 second) {
  const U16 doubled = pack_unsigned(first >> (kWeightBits - 1), second >> (kWeightBits - 1));
  return I16(average(doubled, U16{}));
}

// A vector of samples from `x` on.
OFPIPE_INLINE U8 blended(const RowBlend& blend, int pairs, ptrdiff_t x) {
  // Of two weights of 32 bits, the middle bytes and the lowest.
  constexpr uint32_t kHighBytes = 0x06050201, kLowBytes = 0x80048000;
  SplitSums sums[4];
  for (int t = 0; t < 2 * pairs; t += 2) {
    const U8 weights = U8(all<U64>(load<uint64_t>(blend.weights + t)));
    const I16 high = I16(shuffle(weights, U8(all<U32>(kHighBytes))));
    const I16 low = I16(shuffle(weights, U8(all<U32>(kLowBytes))));
    const U8 upper = load<U8>(blend.rows[t] + x), lower = load<U8>(blend.rows[t + 1] + x);
    const U8 left = zip_low(upper, lower), right = zip_high(upper, lower);
    sums[0].add(widen_low(left), high, low), sums[1].add(widen_high(left), high, low);
    sums[2].add(widen_low(right), high, low), sums[3].add(widen_high(right), high, low);
  }
  return pack_unsigned(packed_sums(sums[0].whole(), sums[1].whole()),
                       packed_sums(sums[2].whole(), sums[3].whole()));
}

}  // namespace ofpipe::OFPIPE_LEVEL
