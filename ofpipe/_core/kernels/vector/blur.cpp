#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr int kFractionBits = SymmetricTaps::kFractionBits;

// A vector of samples in 16-bit lanes, in the order of a zip.
struct Wide {
  I16 low, high;

  Wide operator+(Wide other) const { return {low + other.low, high + other.high}; }
};

inline Wide weighted_pair(U8 a, U8 b, int a_weight, int b_weight) {
  const I8 weights = I8(all<I16>(a_weight + 256 * b_weight));
  return {dot(zip_low(a, b), weights), dot(zip_high(a, b), weights)};
}

inline Wide around(const uint8_t* centre, ptrdiff_t distance, int weight = 1) {
  return weighted_pair(load<U8>(centre - distance), load<U8>(centre + distance), weight, weight);
}

inline Wide times(Wide values, int weight) {
  const I16 factor = all<I16>(weight);
  return {multiply_rounded(values.low, factor), multiply_rounded(values.high, factor)};
}

// Calls `work` with the reach as a constant, where it is a usual one, so that the taps stay in
// registers.
template <int kReach = 0, class Work>
inline void with_reach(int reach, Work work) {
  if constexpr (kReach > 4) {
    work([reach] { return reach; });
  } else {
    reach == kReach ? work([] { return kReach; }) : with_reach<kReach + 1>(reach, work);
  }
}

}  // namespace

void smooth(const uint8_t* in, ptrdiff_t stride, size_t count, uint8_t* out) {
  const auto thirteenth = [](I16 sums) { return multiply_high(sums, all<I16>(5042)); };
  for (size_t i = 0; i < count; i += kBytes, in += kBytes) {
    const Wide sums = around(in, 1) + around(in, stride - 1) + around(in, stride) +
                      around(in, stride + 1) + weighted_pair(load<U8>(in), all<U8>(1), 5, 6);
    store(out + i, pack_unsigned(thirteenth(sums.low), thirteenth(sums.high)));
  }
}

void blur_down(const uint8_t* in, SymmetricTaps taps, int width, int rows, int16_t* __restrict out,
               ptrdiff_t stride) {
  with_reach(taps.reach, [=](auto reach) {
    for (ptrdiff_t y = 0; y < rows; ++y) {
      for (ptrdiff_t x = 0; x < width; x += kBytes) {
        const auto at = [centre = in + y * width + x, width](ptrdiff_t t) {
          return around(centre, t * width, 1 << kFractionBits);
        };
        Wide sums = times(at(0), taps.weights[0]);
        for (int t = 1; t <= reach(); ++t) sums = sums + times(at(t), taps.weights[t]);
        store_zipped(out + y * stride + x, sums.low, sums.high);
      }
    }
  });
}

void blur_across(const int16_t* in, ptrdiff_t stride, SymmetricTaps taps, int width, int rows,
                 uint8_t* __restrict out) {
  if (width < kBytes) return narrower::blur_across(in, stride, taps, width, rows, out);
  with_reach(taps.reach, [=](auto reach) {
    for (ptrdiff_t y = 0; y < rows; ++y) {
      for (int next = 0; next < width; next += kBytes) {
        const int x = next + kBytes <= width ? next : width - kBytes;  // the last may overlap
        const auto at = [centre = in + y * stride + x](int t) {
          return Wide{load<I16>(centre + t), load<I16>(centre + t + kShorts)};
        };
        Wide sums = times(at(0) + at(0), taps.weights[0]);
        for (int t = 1; t <= reach(); ++t) sums = sums + times(at(-t) + at(t), taps.weights[t]);
        sums = times(sums, 1 << (15 - kFractionBits));
        store(out + y * width + x, join_halves(pack_unsigned(sums.low, sums.high)));
      }
    }
  });
}

// The weights have 24 bits, so each is applied in two parts.
void box_blur(const uint8_t* in, ptrdiff_t step, BoxTaps taps, size_t count, uint8_t* out) {
  const auto part = [&](int shift) {
    return factor_pair(taps.inner_weight >> shift & 0x7FFF, taps.outer_weight >> shift & 0x7FFF);
  };
  const I16 fine = part(0), coarse = part(15);
  const auto in_halves = [&](I16 pairs) {
    return add_dot(dot(pairs, fine) >> 15, pairs, coarse) >> 8;
  };
  const auto weighed = [&](I16 inner, I16 outer) {
    const I16 halves =
        pack_signed(in_halves(zip_low(inner, outer)), in_halves(zip_high(inner, outer)));
    return multiply_rounded(halves, all<I16>(1 << 14));
  };
  with_reach(taps.reach, [=](auto reach) {
    for (size_t i = 0; i < count; i += kBytes) {
      Wide inner = {widen_low(load<U8>(in + i)), widen_high(load<U8>(in + i))};
      for (int t = 1; t <= reach(); ++t) inner = inner + around(in + i, t * step);
      const Wide outer = around(in + i, (reach() + 1) * step);
      store(out + i, pack_unsigned(weighed(inner.low, outer.low), weighed(inner.high, outer.high)));
    }
  });
}

}  // namespace ofpipe::OFPIPE_LEVEL
