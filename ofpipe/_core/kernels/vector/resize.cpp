#include "kernels/vector/blend.h"
#include "pixels/filter.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// `sum(plane, first, offset)` gives the sums of a vector of outputs from `first + offset` on. Both
// lie in one group.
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
        halves[plane][half] = packed_sums(sum(plane, first, half * kShorts),
                                          sum(plane, first, half * kShorts + kInts));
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
      const U8 numbers = load<U8>(picks.groups[group].numbers + place);
      SplitSums sums;
      for (int pair = 0; pair < pairs(); ++pair) {
        sums.add(samples(in[plane], starts, numbers, pair),
                 load<I16>(weights[pair].high + 2 * place),
                 load<I16>(weights[pair].low + 2 * place));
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
  write_sums<kPlanes>(filter, out, [&](int plane, size_t first, int offset) {
    I32 partial[kInts];
    for (int i = 0; i < kInts; ++i) {
      const size_t output = first + offset + i;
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
