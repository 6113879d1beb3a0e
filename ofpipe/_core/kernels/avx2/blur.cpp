#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
namespace {

constexpr int kFractionBits = SymmetricTaps::kFractionBits;

// 32 samples in 16-bit lanes, in the order of an unpacking.
struct Wide {
  __m256i low, high;

  Wide operator+(Wide other) const {
    return {_mm256_add_epi16(low, other.low), _mm256_add_epi16(high, other.high)};
  }
};

inline Wide weighted_pair(__m256i a, __m256i b, int a_weight, int b_weight) {
  const __m256i weights = _mm256_set1_epi16(static_cast<int16_t>(a_weight + 256 * b_weight));
  return {_mm256_maddubs_epi16(_mm256_unpacklo_epi8(a, b), weights),
          _mm256_maddubs_epi16(_mm256_unpackhi_epi8(a, b), weights)};
}

inline Wide around(const uint8_t* centre, ptrdiff_t distance, int weight = 1) {
  return weighted_pair(load32(centre - distance), load32(centre + distance), weight, weight);
}

inline Wide widened(const uint8_t* in) {
  const __m256i bytes = load32(in), zero = _mm256_setzero_si256();
  return {_mm256_unpacklo_epi8(bytes, zero), _mm256_unpackhi_epi8(bytes, zero)};
}

inline Wide times(Wide values, int16_t weight) {
  const __m256i factor = _mm256_set1_epi16(weight);
  return {_mm256_mulhrs_epi16(values.low, factor), _mm256_mulhrs_epi16(values.high, factor)};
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
  const __m256i thirteenth = _mm256_set1_epi16(5042), ones = _mm256_set1_epi8(1);
  for (size_t i = 0; i < count; i += 32, in += 32) {
    const Wide sums = around(in, 1) + around(in, stride - 1) + around(in, stride) +
                      around(in, stride + 1) + weighted_pair(load32(in), ones, 5, 6);
    store32(out + i, _mm256_packus_epi16(_mm256_mulhi_epu16(sums.low, thirteenth),
                                         _mm256_mulhi_epu16(sums.high, thirteenth)));
  }
}

void blur_down(const uint8_t* in, ptrdiff_t stride, SymmetricTaps taps, size_t count,
               int16_t* __restrict out) {
  with_reach(taps.reach, [=](auto reach) {
    for (size_t i = 0; i < count; i += 32) {
      Wide sums = times(around(in + i, 0, 1 << kFractionBits), taps.weights[0]);
      for (int t = 1; t <= reach(); ++t) {
        sums = sums + times(around(in + i, t * stride, 1 << kFractionBits), taps.weights[t]);
      }
      store32(out + i, _mm256_permute2x128_si256(sums.low, sums.high, 0x20));
      store32(out + i + 16, _mm256_permute2x128_si256(sums.low, sums.high, 0x31));
    }
  });
}

void blur_across(const int16_t* in, ptrdiff_t stride, SymmetricTaps taps, int width, int rows,
                 uint8_t* __restrict out) {
  if (width < 32) return portable::blur_across(in, stride, taps, width, rows, out);
  with_reach(taps.reach, [=](auto reach) {
    for (ptrdiff_t y = 0; y < rows; ++y) {
      for (int next = 0; next < width; next += 32) {
        const int x = next + 32 <= width ? next : width - 32;  // the last may overlap
        const auto at = [centre = in + y * stride + x](int t) {
          return Wide{load32(centre + t), load32(centre + t + 16)};
        };
        Wide sums = times(at(0) + at(0), taps.weights[0]);
        for (int t = 1; t <= reach(); ++t) sums = sums + times(at(-t) + at(t), taps.weights[t]);
        sums = times(sums, 1 << (15 - kFractionBits));
        store32(out + y * width + x,
                _mm256_permute4x64_epi64(_mm256_packus_epi16(sums.low, sums.high), 0xD8));
      }
    }
  });
}

// The weights have 24 bits, so each is applied in two parts.
void box_blur(const uint8_t* in, ptrdiff_t step, BoxTaps taps, size_t count, uint8_t* out) {
  const auto part = [&](int shift) {
    return factor_pair(static_cast<int16_t>(taps.inner_weight >> shift & 0x7FFF),
                       static_cast<int16_t>(taps.outer_weight >> shift & 0x7FFF));
  };
  const __m256i fine = part(0), coarse = part(15);
  const auto in_512ths = [&](__m256i pairs) {
    const __m256i carried = _mm256_srli_epi32(_mm256_madd_epi16(pairs, fine), 15);
    return _mm256_srli_epi32(_mm256_add_epi32(_mm256_madd_epi16(pairs, coarse), carried), 8);
  };
  const auto weighed = [&](__m256i inner, __m256i outer) {
    const __m256i halves = _mm256_packs_epi32(in_512ths(_mm256_unpacklo_epi16(inner, outer)),
                                              in_512ths(_mm256_unpackhi_epi16(inner, outer)));
    return _mm256_avg_epu16(halves, _mm256_setzero_si256());
  };
  with_reach(taps.reach, [=](auto reach) {
    for (size_t i = 0; i < count; i += 32) {
      Wide inner = widened(in + i);
      for (int t = 1; t <= reach(); ++t) inner = inner + around(in + i, t * step);
      const Wide outer = around(in + i, (reach() + 1) * step);
      store32(out + i,
              _mm256_packus_epi16(weighed(inner.low, outer.low), weighed(inner.high, outer.high)));
    }
  });
}

}  // namespace ofpipe::avx2
