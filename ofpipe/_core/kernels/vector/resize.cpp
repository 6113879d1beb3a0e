#include "kernels/vector/blend.h"
#include "pixels/filter.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

static_assert(Filter::kGroup == kWidestVector);

// `sum(plane, first, quad)` gives the sums of that quad of four outputs from `first` on, and in
// each further part those 16 outputs later. So packing puts them in order.
template <int kPlanes, class Sum>
OFPIPE_INLINE void write_sums(const Filter& filter, uint8_t* const* targets, Sum sum) {
  uint8_t* out[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane) out[plane] = targets[plane];
  for (size_t first = 0; first < static_cast<size_t>(filter.outputs); first += kBytes) {
    I16 halves[kPlanes][2];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
#pragma GCC unroll 3
      for (int plane = 0; plane < kPlanes; ++plane) {
        halves[plane][half] =
            packed_sums(sum(plane, first, 2 * half), sum(plane, first, 2 * half + 1));
      }
    }
#pragma GCC unroll 3
    for (int plane = 0; plane < kPlanes; ++plane) {
      store(out[plane] + first, pack_unsigned(halves[plane][0], halves[plane][1]));
    }
  }
}

// Few taps: a vector of outputs at once, two taps a step. `samples(bytes_at, order, pair)` gives
// those.
template <int kPlanes, class Samples>
OFPIPE_INLINE void resize_by_pairs(const Filter& filter, const uint8_t* const* rows,
                                   uint8_t* const* out, Samples samples) {
  const uint8_t* in[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane) in[plane] = rows[plane];
  with_pairs(filter.max_taps, [&](auto pairs) {
    write_sums<kPlanes>(filter, out, [&](int plane, size_t first, int quad) {
      const size_t group = first / Filter::kGroup * Filter::kGroup;
      const size_t slot =
          Filter::slot_of(kBytes < Filter::kGroup ? first - group : 0) + Filter::slot_of(4 * quad);
      const auto* const weights = filter.pair_weights + first / Filter::kGroup * pairs();
      const auto bytes_at = [&](int offset) {
        return load_parts<U8>([&](int part) {
          return in[plane] + filter.quad_first[first / 4 + quad + 4 * part] + offset;
        });
      };
      const U8 order = load<U8>(filter.quad_shuffle + 4 * (group + slot));
      SplitSums sums;
      for (int pair = 0; pair < pairs(); ++pair) {
        sums.add(I16(samples(bytes_at, order, pair)), load<I16>(weights[pair].high + 2 * slot),
                 load<I16>(weights[pair].low + 2 * slot));
      }
      return sums.whole();
    });
  });
}

// Many taps: a vector of one output's taps at once.
template <int kPlanes>
OFPIPE_INLINE void resize_by_dot_products(const Filter& filter, const uint8_t* const* in,
                                          uint8_t* const* out) {
  constexpr size_t kRun = Filter::kRun;
  const size_t taps = filter.max_taps, runs = (taps + kRun - 1) / kRun;
  write_sums<kPlanes>(filter, out, [&](int plane, size_t first, int quad) {
    I32 partial[kInts];
    for (int i = 0; i < kInts; ++i) {
      const size_t output = first + 4 * quad + i / 4 * 16 + i % 4;
      const uint8_t* const samples = in[plane] + filter.first[output];
      SplitSums sums;
      for (size_t t = 0; t < taps; t += kShorts) {
        const auto& [high, low] = filter.run_weights[output * runs + t / kRun];
        sums.add(load_shorts(samples + t), load<I16>(high + t % kRun), load<I16>(low + t % kRun));
      }
      partial[i] = sums.whole();
    }
    return sum_each(partial);
  });
}

// The filter is a copy, which the byte stores cannot alias.
template <int kPlanes>
[[gnu::flatten]] void resize_planes(const Filter filter, const uint8_t* const* in,
                                    uint8_t* const* out) {
  if (!filter.pair_weights) return resize_by_dot_products<kPlanes>(filter, in, out);
  if (filter.quad_span <= 16) {
    return resize_by_pairs<kPlanes>(filter, in, out, [](auto bytes_at, U8 order, int pair) {
      return shuffle(bytes_at(0), order + all<U8>(2 * pair));
    });
  }
  resize_by_pairs<kPlanes>(filter, in, out, [](auto bytes_at, U8 order, int pair) {
    return shuffle(bytes_at(2 * pair), order);
  });
}

}  // namespace

void resize_row(const Filter& filter, const uint8_t* const* in, int planes, uint8_t* const* out) {
  if (planes == 3) return resize_planes<3>(filter, in, out);
  resize_planes<1>(filter, in, out);
}

[[gnu::flatten]] void blend_rows(const RowBlend& given, int count, uint8_t* __restrict out) {
  const RowBlend blend = given;
  with_pairs(blend.taps, [&](auto pairs) {
    for (ptrdiff_t x = 0; x < count; x += kBytes) store(out + x, blended(blend, pairs(), x));
  });
}

}  // namespace ofpipe::OFPIPE_LEVEL
