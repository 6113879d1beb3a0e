#include "kernels/vector/blend.h"
#include "pixels/filter.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// `sum(plane, first, offset)` gives the outputs from `first + offset` on, which lie in the group of
// `first`. They come in the order of a pack of two vectors, and are not clipped yet.
template <int kPlanes, class Sum>
OFPIPE_INLINE void write_sums(const Filter& filter, uint8_t* const* targets, Sum sum) {
  constexpr int kStep = kBytes < Filter::kGroup ? kBytes : Filter::kGroup,
                kHalves = kStep / kShorts;
  uint8_t* out[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane) out[plane] = targets[plane];
  for (size_t first = 0; first < static_cast<size_t>(filter.outputs); first += kStep) {
    I16 halves[kPlanes][kHalves];
#pragma GCC unroll 2
    for (int half = 0; half < kHalves; ++half) {
#pragma GCC unroll 3
      for (int plane = 0; plane < kPlanes; ++plane) {
        halves[plane][half] = sum(plane, first, half * kShorts);
      }
    }
#pragma GCC unroll 3
    for (int plane = 0; plane < kPlanes; ++plane) {
      const U8 samples = pack_unsigned(halves[plane][0], halves[plane][kHalves - 1]);
      store_piece<kStep>(out[plane] + first, join_quarters(samples));
    }
  }
}

// Few taps: a vector of outputs at once, two taps a step. Each kAtOnce outputs share a run of
// bytes. `samples(row, starts, numbers, pair)` gives those taps.
template <int kPlanes, int kAtOnce, class Samples>
OFPIPE_INLINE void resize_by_pairs(const Filter& filter, const uint8_t* const* rows,
                                   uint8_t* const* out, Samples samples) {
  const Filter::Picks& picks = filter.picks[kAtOnce / 8];
  const uint8_t* in[kPlanes];
  for (int plane = 0; plane < kPlanes; ++plane) in[plane] = rows[plane];
  with_pairs(filter.max_taps, [&](auto pairs) {
    write_sums<kPlanes>(filter, out, [&](int plane, size_t first, int offset) {
      const size_t group = first / Filter::kGroup;
      const size_t place = (kBytes < Filter::kGroup ? first % Filter::kGroup : 0) + offset;
      const auto* const weights = filter.pair_weights + group * pairs();
      const int32_t* const starts = picks.starts + first / kAtOnce + offset / kAtOnce;
      const uint32_t* const numbers = picks.groups[group].numbers + place;
      PairSums sums;
      for (int pair = 0; pair < pairs(); ++pair) {
        I16 taps[2], high[2];
        for (int half = 0; half < 2; ++half) {
          const size_t more = half * kInts;
          taps[half] = samples(in[plane], starts + more / kAtOnce, load<U8>(numbers + more), pair);
          high[half] = load<I16>(weights[pair].high + 2 * (place + more));
          sums.add_low(half, taps[half], load<I16>(weights[pair].low + 2 * (place + more)));
        }
        sums.add_high(pack_unsigned(taps[0], taps[1]), pack_signed(high[0], high[1]));
      }
      return sums.samples();
    });
  });
}

// Many taps: a vector of one output's taps at once.
template <int kPlanes>
OFPIPE_INLINE void resize_by_dot_products(const Filter& filter, const uint8_t* const* in,
                                          uint8_t* const* out) {
  constexpr size_t kRun = Filter::kRun;
  const size_t taps = filter.max_taps, runs = (taps + kRun - 1) / kRun;
  const auto upper_halves = [&](const uint8_t* row, size_t first) {
    I32 partial[kInts];
    for (int i = 0; i < kInts; ++i) {
      const size_t output = first + i;
      I32 high = {}, low = {};
      for (size_t t = 0; t < taps; t += kShorts) {
        const auto& weights = filter.run_weights[output * runs + t / kRun];
        const I16 samples = load_shorts(row + filter.first[output] + t);
        high = add_dot(high, samples, load<I16>(weights.high + t % kRun));
        low = add_dot(low, samples, load<I16>(weights.low + t % kRun));
      }
      partial[i] = I32((U32(high) << 16) + U32(low));
    }
    return sum_each(partial) >> 16;
  };
  write_sums<kPlanes>(filter, out, [&](int plane, size_t first, int offset) {
    return PairSums::to_samples(pack_signed(upper_halves(in[plane], first + offset),
                                            upper_halves(in[plane], first + offset + kInts)));
  });
}

// The filter is a copy, which the byte stores cannot alias.
template <int kPlanes>
[[gnu::flatten]] void resize_planes(const Filter filter, const uint8_t* const* in,
                                    uint8_t* const* out) {
  if (filter.pair_weights && filter.picks[kInts / 8].span <= kReach) {
    const auto from_one_run = [](auto row, auto starts, U8 numbers, int pair) {
      return load_picked(row + *starts + 2 * pair, numbers);
    };
    return resize_by_pairs<kPlanes, kInts>(filter, in, out, from_one_run);
  }
  if constexpr (kShorts > Filter::kRun) {  // the other ways are not made for such wide vectors
    narrower::resize_row(filter, in, kPlanes, out);
  } else if (!filter.pair_weights) {
    resize_by_dot_products<kPlanes>(filter, in, out);
  } else if constexpr (kParts > 1) {  // each part takes a run of its own
    const auto runs = [](const uint8_t* row, const int32_t* starts) {
      return load_parts<U8>([&](int part) { return row + starts[part]; });
    };
    if (filter.picks[0].span + (filter.max_taps - 1) / 2 * 2 <= 16) {
      return resize_by_pairs<kPlanes, 4>(
          filter, in, out, [&](auto row, auto starts, U8 numbers, int pair) {
            return I16(shuffle(runs(row, starts), numbers + all<U8>(2 * pair)));
          });
    }
    resize_by_pairs<kPlanes, 4>(filter, in, out, [&](auto row, auto starts, U8 numbers, int pair) {
      return I16(shuffle(runs(row + 2 * pair, starts), numbers));
    });
  }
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
