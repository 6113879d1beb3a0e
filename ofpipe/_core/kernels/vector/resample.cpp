#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// An output for each part, where 16 bytes hold four taps. kTaps is 0 where it is not a constant.
// Lanes past the last channel hold nothing of use, and the next pixel overwrites them.
template <int kTaps>
void sum_pixels_of(const PixelTaps taps, const uint8_t* in, float* out) {
  constexpr size_t kGroup = PixelTaps::kGroup, kChannels = PixelTaps::kMostChannels;
  const int count = kTaps ? kTaps : taps.count;
  const ptrdiff_t channels = taps.channels;
  U8 widen[4];
  for (int t = 0; t < 4; ++t) {
    widen[t] = U8(U32(counting_from(0) & 3) + all<U32>(0x80808000 + t * channels));
  }
  const auto write_vector = [&](const int32_t* starts, const float* weights, float* to) {
    F32 sum = {};
    for (int done = 0; done < count; done += 4) {
      const U8 bytes =
          load_parts<U8>([&](int part) { return in + starts[part] + done * channels; });
      for (int t = 0; t < 4 && done + t < count; ++t, weights += kGroup * kChannels) {
        const F32 product = to_floats(shuffle(bytes, widen[t])) * load<F32>(weights);
        sum = done + t ? sum + product : product;
      }
    }
#pragma GCC unroll 2
    for (int part = 0; part < kParts; ++part) store_piece<16>(to + part * channels, U8(sum), part);
  };
  const float* weights = taps.weights;
  for (ptrdiff_t i = 0; i < taps.outputs; i += kGroup, weights += count * kGroup * kChannels) {
    for (size_t j = 0; j < kGroup; j += kParts, out += kParts * channels) {
      write_vector(taps.starts + i + j, weights + j * kChannels, out);
    }
  }
}

template <int kTaps>
void sum_samples_of(const SampleTaps taps, const uint8_t* in, float* out) {
  const int32_t* starts = taps.starts;
  for (const SampleTaps::Tap* tap = taps.taps; tap < taps.taps + taps.groups * kTaps;
       tap += kTaps) {
    for (int i = 0; i < SampleTaps::kGroup; i += kInts, starts += kParts, out += kInts) {
      const U8 bytes = load_parts<U8>([&](int part) { return in + starts[part]; });
      const auto product = [&](int t) {
        return to_floats(shuffle(bytes, load<U8>(tap[t].bytes + i))) *
               load<F32>(tap[t].weights + i);
      };
      F32 sum = product(0);
      for (int t = 1; t < kTaps; ++t) sum += product(t);
      store(out, sum);
    }
  }
}

inline U8 sum_fixed_point(const float* const* rows, const float* weights, int taps, int x) {
  U16 sums[2] = {all<U16>(2), all<U16>(2)};
  for (int t = 0; t < taps; ++t) {
    const auto shortened = [&](int i) {
      return truncated(load<F32>(rows[t] + x + i * kInts)) >> 4;
    };
    for (int half = 0; half < 2; ++half) {
      const I16 values = pack_signed(shortened(2 * half), shortened(2 * half + 1));
      sums[half] += U16(multiply_high(values, all<I16>(weights[t])));
    }
  }
  return pack_unsigned(I16(sums[0]) >> 2, I16(sums[1]) >> 2);
}

template <class Scale>
inline U8 sum_floats(const float* const* rows, const float* weights, int taps, int x, Scale scale) {
  F32 sums[4];
  for (int i = 0; i < 4; ++i) sums[i] = load<F32>(rows[0] + x + i * kInts) * weights[0];
  for (int t = 1; t < taps; ++t) {
    for (int i = 0; i < 4; ++i) sums[i] += load<F32>(rows[t] + x + i * kInts) * weights[t];
  }
  const auto whole = [&](int i) { return rounded(scale(sums[i])); };
  return pack_bytes(whole(0), whole(1), whole(2), whole(3));
}

// kTaps is 0 where it is not a constant.
template <int kTaps>
void sum_rows_of(const float* const* rows, const float* weights, int given_taps, Rounding rounding,
                 int count, uint8_t* __restrict out) {
  const int taps = kTaps ? kTaps : given_taps;
  const auto write = [=](auto sum) {
    for (int x = 0; x < count; x += kBytes) store(out + x, join_quarters(sum(x)));
  };
  if (rounding.fixed_point) {
    write([=](int x) { return sum_fixed_point(rows, weights, taps, x); });
  } else if (rounding.scale == 1 && rounding.bias == 0) {
    write([=](int x) { return sum_floats(rows, weights, taps, x, [](F32 sum) { return sum; }); });
  } else {
    const auto scaled = [=](F32 sum) { return sum * rounding.scale + rounding.bias; };
    write([=](int x) { return sum_floats(rows, weights, taps, x, scaled); });
  }
}

}  // namespace

[[gnu::flatten]] void sum_pixels(const PixelTaps& taps, const uint8_t* in, float* out) {
  if (taps.count == 2) return sum_pixels_of<2>(taps, in, out);
  if (taps.count == 3) return sum_pixels_of<3>(taps, in, out);
  if (taps.count == 4) return sum_pixels_of<4>(taps, in, out);
  if (taps.count == 5) return sum_pixels_of<5>(taps, in, out);
  if (taps.count == 6) return sum_pixels_of<6>(taps, in, out);
  sum_pixels_of<0>(taps, in, out);
}

void sum_samples(const SampleTaps& taps, const uint8_t* in, float* out) {
  constexpr decltype(&sum_samples_of<1>) kByTaps[SampleTaps::kMostTaps] = {
      sum_samples_of<1>, sum_samples_of<2>, sum_samples_of<3>, sum_samples_of<4>};
  kByTaps[taps.count - 1](taps, in, out);
}

[[gnu::flatten]] void sum_rows(const float* const* rows, const float* weights, int taps,
                               Rounding rounding, int count, uint8_t* __restrict out) {
  if (taps == 2) return sum_rows_of<2>(rows, weights, taps, rounding, count, out);
  if (taps == 3) return sum_rows_of<3>(rows, weights, taps, rounding, count, out);
  if (taps == 0) return portable::sum_rows(rows, weights, taps, rounding, count, out);
  sum_rows_of<0>(rows, weights, taps, rounding, count, out);
}

}  // namespace ofpipe::OFPIPE_LEVEL
