#include "kernels/vector/blend.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// For each 16 bytes of 48 interleaved ones and each plane: the pixels to take from that plane.
struct InterleaveShuffles {
  int8_t index[3][3][16] = {};

  constexpr InterleaveShuffles() {
    for (int byte = 0; byte < 48; ++byte) {
      for (int plane = 0; plane < 3; ++plane) {
        index[byte / 16][plane][byte % 16] = static_cast<int8_t>(byte % 3 == plane ? byte / 3 : -1);
      }
    }
  }
};

// Like to_float16, these fill the start of a vector.
inline U8 to_bfloat16(F32 values) {
  const U32 bits = U32(values);
  const I32 halves = I32((bits + (bits >> 16 & 1) + 0x7FFF) >> 16);
  return join_halves(U8(pack_unsigned(halves, halves)));
}

inline U8 to_uint8(F32 values) {
  const I32 whole = rounded(min(max(values, F32{}), all<F32>(255)));
  return join_quarters(pack_bytes(whole, whole, whole, whole));
}

// Reads only `count` of them.
inline F32 floats_at(const float* in, int count) {
  float last[kInts] = {};
  return load<F32>(count < kInts ? std::memcpy(last, in, count * sizeof(float)) : in);
}

// A Formula in each lane, for the samples of a row from `phase` on.
struct Formulas {
  Scaling scaling;
  F32 mean, deviation, inverse, inverse_rest;

  Formulas(const RowValues& values, int phase)
      : scaling(values.scaling),
        mean(load<F32>(values.mean + phase)),
        deviation(load<F32>(values.deviation + phase)),
        inverse(load<F32>(values.inverse + phase)),
        inverse_rest(load<F32>(values.inverse_rest + phase)) {}

  F32 operator()(F32 samples) const { return of_scaled(scaling(samples)); }

  // The same for the first and the second half of each part, with fewer steps.
  void apply(I16 samples, F32& low, F32& high) const {
    constexpr float kLarge = 0x1p23f;  // whose lower half holds a whole number that is added to it
    const I16 products = samples * all<I16>(scaling.first), upper_half = all<I16>(0x4B00);
    const F32 second = all<F32>(scaling.second);
    const auto value = [&](I16 sum) {
      return of_scaled(kFuses ? multiply_add(F32(sum), second, second * -kLarge)
                              : (F32(sum) - kLarge) * second);
    };
    low = value(zip_low(products, upper_half)), high = value(zip_high(products, upper_half));
  }

  F32 of_scaled(F32 scaled) const {
    const F32 centred = scaled - mean;
    return kFuses ? multiply_add(centred, inverse, centred * inverse_rest) : centred / deviation;
  }
};

// Calls `work(values_at)`. `values_at(in, count, phase)` reads only `count` samples.
template <class Work>
inline void with_values(const RowValues& values, Work work) {
  const auto reading = [](auto convert) {
    return [convert](const uint8_t* in, int count, int phase) {
      uint8_t last[kInts] = {};
      if (count < kInts) in = static_cast<const uint8_t*>(std::memcpy(last, in, count));
      return convert(in, phase);
    };
  };
  if (values.has_formula) {
    const Formulas formulas[3] = {{values, 0}, {values, kInts}, {values, 2 * kInts}};
    work(reading([&formulas](const uint8_t* in, int phase) {
      return formulas[phase / kInts](to_floats(load_ints(in)));
    }));
  } else {
    work(reading([&values](const uint8_t* in, int phase) {
      return F32(load_lanes<U32>([&](int i) { return values.tables[phase + i % 3] + in[i]; }));
    }));
  }
}

// `values(i, count, phase)` gives up to a vector of floats from i on; `phase` is i's place in
// RowValues. `convert` turns each into kSize bytes.
template <int kSize, bool kStreams, class Values, class Convert>
inline void write_with(Values values, int count, void* target, Convert convert) {
  constexpr int kPeriod = 3 * kInts;
  static_assert(RowValues::kPeriod % kPeriod == 0);
  auto* const out = static_cast<uint8_t*>(target);
  const auto write_vector = [&](ptrdiff_t i, int phase) {
    const U8 bytes = convert(values(i, kInts, phase));
    if constexpr (kStreams) {
      stream<kSize * kInts>(out + i * kSize, bytes);
    } else {
      store_piece<kSize * kInts>(out + i * kSize, bytes);
    }
  };
  ptrdiff_t i = 0;
  int phase = 0;
  for (; i + kPeriod <= count; i += kPeriod) {
    for (int j = 0; j < kPeriod; j += kInts) write_vector(i + j, j);
  }
  for (; i + kInts <= count; i += kInts, phase += kInts) write_vector(i, phase);
  if (const unsigned rest = static_cast<unsigned>(count) % kInts) {
    const U8 last = convert(values(i, rest, phase));
    std::memcpy(out + i * kSize, &last, rest * kSize);
  }
}

template <bool kStreams, class Values>
inline void write_as(Element element, Values values, int count, void* out) {
  if (element == Element::kFloat32) {
    write_with<4, kStreams>(values, count, out, [](F32 floats) { return U8(floats); });
  } else if (element == Element::kFloat16) {
    write_with<2, kStreams>(values, count, out, [](F32 floats) { return to_float16(floats); });
  } else {
    write_with<2, kStreams>(values, count, out, [](F32 floats) { return to_bfloat16(floats); });
  }
}

template <class Values>
inline void write(Element element, Values values, int count, bool past_cache, void* out) {
  if (element == Element::kUint8) {
    return write_with<1, false>(values, count, out, [](F32 floats) { return to_uint8(floats); });
  }
  // Only whole cache lines go past the cache at a profit.
  const size_t size = static_cast<size_t>(count) * (element == Element::kFloat32 ? 4 : 2);
  const bool streams = past_cache && (reinterpret_cast<uintptr_t>(out) | size) % 64 == 0;
  streams ? write_as<true>(element, values, count, out)
          : write_as<false>(element, values, count, out);
}

template <int kSize, class Convert>
inline void stream_blend(const RowBlend blend, int count, const ChannelTarget* targets,
                         int channels, Convert convert) {
  // Both halves of the work are long chains, which overlap better in loops of their own. Those are
  // short, so that the next sums still hide the wait for memory.
  constexpr int kTurn = 256;
  with_pairs(blend.taps, [&](auto pairs) {
    for (int c = 0; c < channels; ++c) {
      const auto [start, row, out] = targets[c];
      const Formulas formulas(*row, 0);
      for (ptrdiff_t first = 0; first < count; first += kTurn) {
        const ptrdiff_t length = count - first < kTurn ? count - first : kTurn;
        U8 samples[kTurn / kBytes];
        for (ptrdiff_t x = 0, v = 0; x < length; x += kBytes, ++v) {
          samples[v] = deal_quarters(blended(blend, pairs(), start + first + x));
        }
        for (ptrdiff_t x = 0, v = 0; x < length; x += kBytes, ++v) {
          F32 values[4];
          formulas.apply(widen_low(samples[v]), values[0], values[1]);
          formulas.apply(widen_high(samples[v]), values[2], values[3]);
#pragma GCC unroll 4
          for (int i = 0; i < 4; ++i) {
            // The row may end halfway through the widest vector.
            if (i * kInts == kStreamedRun && x + kStreamedRun == length) break;
            stream<kSize * kInts>(out + (first + x + i * kInts) * kSize, convert(values[i]));
          }
        }
      }
    }
  });
}

}  // namespace

void interleave(const uint8_t* const* planes, int count, uint8_t* out) {
  static constexpr InterleaveShuffles kShuffles;
  const uint8_t* const in[3] = {planes[0], planes[1], planes[2]};
  if (count < kBytes) return narrower::interleave(planes, count, out);
  for (int next = 0; next < count; next += kBytes) {
    const int i = next + kBytes <= count ? next : count - kBytes;  // the last may overlap
    U8 thirds[3] = {};
    for (int plane = 0; plane < 3; ++plane) {
      for (int third = 0; third < 3; ++third) {
        thirds[third] |=
            shuffle(load<U8>(in[plane] + i), load_repeated(kShuffles.index[third][plane]));
      }
    }
#pragma GCC unroll 12
    for (int j = 0; j < 3 * kParts; ++j)
      store_piece<16>(out + 3 * i + 16 * j, thirds[j % 3], j / 3);
  }
}

[[gnu::flatten]] void normalize(const uint8_t* in, int count, const RowValues& values,
                                Element element, bool past_cache, void* out) {
  if (element == Element::kUint8) {
    std::memcpy(out, in, count);
    return;
  }
  with_values(values, [&](auto values_at) {
    const auto floats = [=](ptrdiff_t i, int length, int phase) {
      return values_at(in + i, length, phase);
    };
    write(element, floats, count, past_cache, out);
  });
}

[[gnu::flatten]] void blend_and_stream(const RowBlend& blend, int count,
                                       const ChannelTarget* targets, int channels,
                                       Element element) {
  if (element == Element::kFloat32) {
    stream_blend<4>(blend, count, targets, channels, [](F32 floats) { return U8(floats); });
  } else if (element == Element::kFloat16) {
    stream_blend<2>(blend, count, targets, channels, [](F32 floats) { return to_float16(floats); });
  } else {
    stream_blend<2>(blend, count, targets, channels,
                    [](F32 floats) { return to_bfloat16(floats); });
  }
}

[[gnu::flatten]] void mix_values(Weighted<float> rows, int count, Element element, bool past_cache,
                                 void* out) {
  const auto values = [rows](ptrdiff_t i, int length, int) {
    return floats_at(rows.first + i, length) * rows.first_weight +
           floats_at(rows.second + i, length) * rows.second_weight;
  };
  write(element, values, count, past_cache, out);
}

[[gnu::flatten]] void mix_samples(Weighted<uint8_t> rows, int count, const RowValues& values,
                                  Element element, bool past_cache, void* out) {
  with_values(values, [&](auto values_at) {
    const auto floats = [=](ptrdiff_t i, int length, int phase) {
      return values_at(rows.first + i, length, phase) * rows.first_weight +
             values_at(rows.second + i, length, phase) * rows.second_weight;
    };
    write(element, floats, count, past_cache, out);
  });
}

void finish_writes() { finish_streams(); }

}  // namespace ofpipe::OFPIPE_LEVEL
