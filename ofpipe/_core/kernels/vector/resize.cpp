#include "kernels/vector/vectors.h"
#include "pixels/filter.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr int kGroupVectors = Filter::kGroup / kInts;
static_assert(Filter::kGroup == sizeof(Part));

// Calls `work` with the number of pairs of taps as a constant, where it is a usual one.
template <int kPairs = 1, class Work>
OFPIPE_INLINE void with_pairs(int taps, Work work) {
  if constexpr (kPairs > 4) {
    work([taps] { return (taps + 1) / 2; });
  } else {
    taps <= 2 * kPairs ? work([] { return kPairs; }) : with_pairs<kPairs + 1>(taps, work);
  }
}

// `sum(plane, first)` gives the rounded sums of a vector of outputs.
template <int kPlanes, class Sum>
OFPIPE_INLINE void write_groups(const Filter& filter, uint8_t* const* targets, Sum sum) {
  uint8_t* out[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane) out[plane] = targets[plane];
  for (ptrdiff_t group = 0; group < filter.outputs; group += Filter::kGroup) {
    U8 bytes[(kPlanes + kParts - 1) / kParts];  // a part for each plane
#pragma GCC unroll 3
    for (int plane = 0; plane < kPlanes; plane += kParts) {
      I32 sums[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const int own = plane + i / kGroupVectors;
        sums[i] = own < kPlanes
                      ? shift_down(sum(own, group + i % kGroupVectors * kInts), filter.shift)
                      : sums[i % 2 * (kPlanes > 1)];
      }
      bytes[plane / kParts] = join_quarters(pack_bytes(sums[0], sums[1], sums[2], sums[3]));
    }
#pragma GCC unroll 3
    for (int plane = 0; plane < kPlanes; ++plane) {
      store_piece<16>(out[plane] + group, bytes[plane / kParts], plane % kParts);
    }
  }
}

// Few taps: a vector of outputs at once, two taps a step. `samples(row, first, pair)` gives those.
template <int kPlanes, class Samples>
OFPIPE_INLINE void resize_by_pairs(const Filter& filter, const uint8_t* const* rows,
                                   uint8_t* const* out, Samples samples) {
  const uint8_t* in[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane) in[plane] = rows[plane];
  const I32 half = all<I32>(1 << (filter.shift - 1));
  with_pairs(filter.max_taps, [&](auto pairs) {
    write_groups<kPlanes>(filter, out, [&](int plane, size_t first) {
      const size_t in_group = first % Filter::kGroup;
      const int16_t* weights = filter.pair_weights + 2 * ((first - in_group) * pairs() + in_group);
      I32 sums = half;
      for (int pair = 0; pair < pairs(); ++pair, weights += 2 * Filter::kGroup) {
        sums = add_dot(sums, I16(samples(in[plane], first, pair)), load<I16>(weights));
      }
      return sums;
    });
  });
}

// Many taps: a vector of one output's taps at once.
template <int kPlanes>
OFPIPE_INLINE void resize_by_dot_products(const Filter& filter, const uint8_t* const* in,
                                          uint8_t* const* out) {
  write_groups<kPlanes>(filter, out, [&](int plane, ptrdiff_t first) {
    const int16_t* const weights = filter.weights + first * filter.row_size;
    I32 partial[kInts];
    const auto products = [&](int i, ptrdiff_t t) {
      return dot(load_shorts(in[plane] + filter.first[first + i] + t),
                 load<I16>(weights + i * filter.row_size + t));
    };
    for (int i = 0; i < kInts; ++i) partial[i] = products(i, 0);
    for (ptrdiff_t t = kShorts; t < filter.max_taps; t += kShorts) {
      for (int i = 0; i < kInts; ++i) partial[i] += products(i, t);
    }
    return sum_each(partial) + (1 << (filter.shift - 1));
  });
}

// The filter is a copy, which the byte stores cannot alias.
template <int kPlanes>
[[gnu::flatten]] void resize_planes(const Filter filter, const uint8_t* const* in,
                                    uint8_t* const* out) {
  if (!filter.pair_weights) return resize_by_dot_products<kPlanes>(filter, in, out);
  const auto quads = [&](const uint8_t* row, size_t i) {
    return load_parts<U8>([&](int part) { return row + filter.quad_first[i / 4 + part]; });
  };
  if (filter.quad_span <= 16) {
    return resize_by_pairs<kPlanes>(filter, in, out, [&](const uint8_t* row, size_t i, int pair) {
      return shuffle(quads(row, i), load<U8>(filter.quad_shuffle + 4 * i) + all<U8>(2 * pair));
    });
  }
  resize_by_pairs<kPlanes>(filter, in, out, [&](const uint8_t* row, size_t i, int pair) {
    return shuffle(quads(row + 2 * pair, i), load<U8>(filter.quad_shuffle + 4 * i));
  });
}

}  // namespace

void resize_row(const Filter& filter, const uint8_t* const* in, int planes, uint8_t* const* out) {
  if (planes == 3) return resize_planes<3>(filter, in, out);
  resize_planes<1>(filter, in, out);
}

[[gnu::flatten]] void blend_rows(const uint8_t* const* __restrict rows,
                                 const int16_t* __restrict weights, int taps, int shift, int count,
                                 uint8_t* __restrict out) {
  const I32 half = all<I32>(1 << (shift - 1));
  with_pairs(taps, [&](auto pairs) {
    for (ptrdiff_t x = 0; x < count; x += kBytes) {
      I32 sums[4] = {half, half, half, half};
      for (int t = 0; t < 2 * pairs(); t += 2) {
        const I16 pair = I16(all<I32>(load<int32_t>(weights + t)));
        const U8 upper = load<U8>(rows[t] + x), lower = load<U8>(rows[t + 1] + x);
        const U8 left = zip_low(upper, lower), right = zip_high(upper, lower);
        sums[0] = add_dot(sums[0], widen_low(left), pair);
        sums[1] = add_dot(sums[1], widen_high(left), pair);
        sums[2] = add_dot(sums[2], widen_low(right), pair);
        sums[3] = add_dot(sums[3], widen_high(right), pair);
      }
      for (I32& sum : sums) sum = shift_down(sum, shift);
      store(out + x, pack_bytes(sums[0], sums[1], sums[2], sums[3]));
    }
  });
}

}  // namespace ofpipe::OFPIPE_LEVEL
