// Short names for loads and stores.
//
// This folder is compiled with AVX2 on. It must not use an inline function or template that other
// files use too, unless that is always inlined: the linker could keep this folder's copy for all.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace ofpipe::avx2 {

inline __m128i load16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

inline __m256i load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

inline __m256i load_halves(const void* low, const void* high) {
  return _mm256_inserti128_si256(_mm256_castsi128_si256(load16(low)), load16(high), 1);
}

// 16 bytes as 16-bit lanes.
inline __m256i load_widened(const uint8_t* from) { return _mm256_cvtepu8_epi16(load16(from)); }

inline void store8(void* to, __m128i value) { _mm_storel_epi64(static_cast<__m128i*>(to), value); }

inline void store16(void* to, __m128i value) { _mm_storeu_si128(static_cast<__m128i*>(to), value); }

inline void store32(void* to, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), value);
}

inline __m128i low_half(__m256i value) { return _mm256_castsi256_si128(value); }

inline __m128i high_half(__m256i value) { return _mm256_extracti128_si256(value, 1); }

// Of eight by eight 16-bit words in each half: three perfect shuffles.
[[gnu::always_inline]] inline void transpose_words(__m256i (&v)[8]) {
  for (int round = 0; round < 3; ++round) {
    const __m256i old[8] = {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]};
    for (int i = 0; i < 4; ++i) {
      v[2 * i] = _mm256_unpacklo_epi16(old[i], old[i + 4]);
      v[2 * i + 1] = _mm256_unpackhi_epi16(old[i], old[i + 4]);
    }
  }
}

// The two factors of _mm256_madd_epi16, in every lane.
inline __m256i factor_pair(int16_t first, int16_t second) {
  return _mm256_unpacklo_epi16(_mm256_set1_epi16(first), _mm256_set1_epi16(second));
}

}  // namespace ofpipe::avx2
