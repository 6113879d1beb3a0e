#include <cstring>

#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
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

inline __m128i to_bfloat16(__m256 values) {
  const __m256i bits = _mm256_castps_si256(values);
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i nudged = _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7FFF));
  const __m256i rounded = _mm256_srli_epi32(nudged, 16);
  return _mm_packus_epi32(low_half(rounded), high_half(rounded));
}

inline __m128i to_uint8(__m256 values) {
  const __m256 clipped =
      _mm256_min_ps(_mm256_max_ps(values, _mm256_setzero_ps()), _mm256_set1_ps(255));
  const __m256i whole = _mm256_cvtps_epi32(clipped);
  const __m128i words = _mm_packs_epi32(low_half(whole), high_half(whole));
  return _mm_packus_epi16(words, words);
}

// The first `count` of eight.
inline __m256 floats_at(const float* in, int count) {
  alignas(32) float last[8] = {};
  if (count < 8) in = static_cast<const float*>(std::memcpy(last, in, count * sizeof(float)));
  return _mm256_loadu_ps(in);
}

// No fused multiply-add: it would round differently from the portable twin.
inline __m256 normalized_at(const uint8_t* in, int count, const Affine& affine, int phase) {
  uint64_t last = 0;
  const void* const from = count < 8 ? std::memcpy(&last, in, count) : in;
  const __m256 samples = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  return samples * _mm256_loadu_ps(affine.scale + phase) + _mm256_loadu_ps(affine.bias + phase);
}

// `values(i, count, phase)` gives up to eight floats from i on; `phase` is i's place in an Affine.
// `store` writes eight with kSize bytes each.
template <size_t kSize, class Values, class Store>
inline void write_with(Values values, int count, void* target, Store store) {
  auto* const out = static_cast<uint8_t*>(target);
  int i = 0, phase = 0;
  for (; i + Affine::kPeriod <= count; i += Affine::kPeriod) {
    for (int j = 0; j < Affine::kPeriod; j += 8) store(out + (i + j) * kSize, values(i + j, 8, j));
  }
  for (; i + 8 <= count; i += 8, phase += 8) store(out + i * kSize, values(i, 8, phase));
  if (i < count) {
    alignas(32) uint8_t last[8 * kSize];
    store(last, values(i, (count - i) % 8, phase));
    std::memcpy(out + i * kSize, last, (count - i) * kSize);
  }
}

template <bool kStreams, class Values>
inline void write_as(Element element, Values values, int count, void* out) {
  const auto store_halves = [](void* to, __m128i halves) {
    kStreams ? _mm_stream_si128(static_cast<__m128i*>(to), halves) : store16(to, halves);
  };
  if (element == Element::kFloat32) {
    write_with<4>(values, count, out, [](void* to, __m256 eight) {
      float* const floats = static_cast<float*>(to);
      kStreams ? _mm256_stream_ps(floats, eight) : _mm256_storeu_ps(floats, eight);
    });
  } else if (element == Element::kFloat16) {
    write_with<2>(values, count, out, [&](void* to, __m256 eight) {
      store_halves(to, _mm256_cvtps_ph(eight, _MM_FROUND_TO_NEAREST_INT));
    });
  } else {
    write_with<2>(values, count, out,
                  [&](void* to, __m256 eight) { store_halves(to, to_bfloat16(eight)); });
  }
}

template <class Values>
inline void write(Element element, Values values, int count, bool past_cache, void* out) {
  if (element == Element::kUint8) {
    return write_with<1>(values, count, out,
                         [](void* to, __m256 eight) { store8(to, to_uint8(eight)); });
  }
  // Only whole cache lines go past the cache at a profit.
  const size_t size = static_cast<size_t>(count) * (element == Element::kFloat32 ? 4 : 2);
  const bool streams = past_cache && (reinterpret_cast<uintptr_t>(out) | size) % 64 == 0;
  streams ? write_as<true>(element, values, count, out)
          : write_as<false>(element, values, count, out);
}

}  // namespace

void interleave(const uint8_t* const* planes, int count, uint8_t* out) {
  static constexpr InterleaveShuffles kShuffles;
  const uint8_t* const in[3] = {planes[0], planes[1], planes[2]};
  if (count < 16) return portable::interleave(planes, count, out);
  for (int next = 0; next < count; next += 16) {
    const int i = next + 16 <= count ? next : count - 16;  // the last may overlap the one before
    const __m128i pixels[3] = {load16(in[0] + i), load16(in[1] + i), load16(in[2] + i)};
    for (int third = 0; third < 3; ++third) {
      const auto taken = [&](int plane) {
        return _mm_shuffle_epi8(pixels[plane], load16(kShuffles.index[third][plane]));
      };
      store16(out + 3 * i + 16 * third, _mm_or_si128(_mm_or_si128(taken(0), taken(1)), taken(2)));
    }
  }
}

[[gnu::flatten]] void normalize(const uint8_t* in, int count, const Affine& affine, Element element,
                                bool past_cache, void* out) {
  if (element == Element::kUint8) {
    std::memcpy(out, in, count);
    return;
  }
  const auto values = [in, &affine](int i, int length, int phase) {
    return normalized_at(in + i, length, affine, phase);
  };
  write(element, values, count, past_cache, out);
}

[[gnu::flatten]] void mix_values(Weighted<float> rows, int count, Element element, bool past_cache,
                                 void* out) {
  const auto values = [rows](int i, int length, int) {
    return floats_at(rows.first + i, length) * rows.first_weight +
           floats_at(rows.second + i, length) * rows.second_weight;
  };
  write(element, values, count, past_cache, out);
}

[[gnu::flatten]] void mix_samples(Weighted<uint8_t> rows, int count, const Affine& affine,
                                  Element element, bool past_cache, void* out) {
  const auto values = [rows, &affine](int i, int length, int phase) {
    return normalized_at(rows.first + i, length, affine, phase) * rows.first_weight +
           normalized_at(rows.second + i, length, affine, phase) * rows.second_weight;
  };
  write(element, values, count, past_cache, out);
}

void finish_writes() { _mm_sfence(); }

}  // namespace ofpipe::avx2
