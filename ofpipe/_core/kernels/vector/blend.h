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

// Adds a vector of samples from `x` on, of all rows. Each part's sums are in the order of a pack.
OFPIPE_INLINE void add_rows(const RowBlend& blend, int pairs, ptrdiff_t x, I32 (&sums)[4]) {
  for (int t = 0; t < 2 * pairs; t += 2) {
    const I16 pair = I16(all<I32>(load<int32_t>(blend.weights + t)));
    const U8 upper = load<U8>(blend.rows[t] + x), lower = load<U8>(blend.rows[t + 1] + x);
    const U8 left = zip_low(upper, lower), right = zip_high(upper, lower);
    sums[0] = add_dot(sums[0], widen_low(left), pair);
    sums[1] = add_dot(sums[1], widen_high(left), pair);
    sums[2] = add_dot(sums[2], widen_low(right), pair);
    sums[3] = add_dot(sums[3], widen_high(right), pair);
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
