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

// Sums by both parts of the weights, as Filter::Split has them. The high parts are bytes, so their
// sums take only 16 bits. Either part may wrap around, but the whole fits.
struct PairSums {
  U16 high = {};
  I32 low[2] = {};  // for the first and the second half of each part

  // `pairs` are two samples for each lane of `high`.
  OFPIPE_INLINE void add_high(U8 pairs, I8 weights) { high += U16(dot(pairs, weights)); }

  OFPIPE_INLINE void add_low(int half, I16 samples, I16 weights) {
    low[half] = add_dot(low[half], samples, weights);
  }

  // Both, where all lanes have the same weights.
  OFPIPE_INLINE void add(U8 pairs, I16 low_weights, I8 high_weights) {
    add_high(pairs, high_weights);
    add_low(0, widen_low(pairs), low_weights), add_low(1, widen_high(pairs), low_weights);
  }

  // As to_sample, but not yet clipped.
  OFPIPE_INLINE I16 samples() const {
    return to_samples(I16(high + U16(pack_signed(low[0] >> 16, low[1] >> 16))));
  }

  // From the upper halves of whole sums. The lower ones cannot change how those round.
  OFPIPE_INLINE static I16 to_samples(I16 upper) {
    return multiply_rounded(upper, all<I16>(1 << (31 - kWeightBits)));
  }
};

// A vector of samples from `x` on.
OFPIPE_INLINE U8 blended(const RowBlend& blend, int pairs, ptrdiff_t x) {
  // Of two weights of 32 bits, the third bytes and the lower halves.
  constexpr uint32_t kHighBytes = 0x06020602, kLowBytes = 0x05040100;
  PairSums sums[2];
  for (int t = 0; t < 2 * pairs; t += 2) {
    const U32 weights = U32(all<U64>(load<uint64_t>(blend.weights + t)));
    const I8 high = I8(shuffle(U8(weights + 0x8000), U8(all<U32>(kHighBytes))));
    const I16 low = I16(shuffle(U8(weights), U8(all<U32>(kLowBytes))));
    const U8 upper = load<U8>(blend.rows[t] + x), lower = load<U8>(blend.rows[t + 1] + x);
    sums[0].add(zip_low(upper, lower), low, high), sums[1].add(zip_high(upper, lower), low, high);
  }
  return pack_unsigned(sums[0].samples(), sums[1].samples());
}

}  // namespace ofpipe::OFPIPE_LEVEL
