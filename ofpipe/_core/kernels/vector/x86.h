// What vectors.h needs of SSE4.1, AVX2 and AVX-512. neon.h has the same names.
#pragma once

// GCC 12 takes the undefined vectors of its own AVX-512 header for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace ofpipe::OFPIPE_LEVEL {

#if OFPIPE_VECTOR_BYTES == 16
#define OFPIPE_X86(name) _mm_##name
using Raw = __m128i;
#elif OFPIPE_VECTOR_BYTES == 32
#define OFPIPE_X86(name) _mm256_##name
using Raw = __m256i;
#else
#define OFPIPE_X86(name) _mm512_##name
using Raw = __m512i;
#endif

#define OFPIPE_BINARY(Result, name, A, B, instruction) \
  OFPIPE_INLINE Result name(A a, B b) { return Result(OFPIPE_X86(instruction)(Raw(a), Raw(b))); }

// Lanes of both in turn, from the first or the second half.
OFPIPE_BINARY(U8, zip_low, U8, U8, unpacklo_epi8)
OFPIPE_BINARY(U8, zip_high, U8, U8, unpackhi_epi8)
OFPIPE_BINARY(I16, zip_low, I16, I16, unpacklo_epi16)
OFPIPE_BINARY(I16, zip_high, I16, I16, unpackhi_epi16)
OFPIPE_BINARY(I32, zip_low, I32, I32, unpacklo_epi32)
OFPIPE_BINARY(I32, zip_high, I32, I32, unpackhi_epi32)
OFPIPE_BINARY(U64, zip_low, U64, U64, unpacklo_epi64)
OFPIPE_BINARY(U64, zip_high, U64, U64, unpackhi_epi64)
// The lanes of one, then of the other, clipped to half their width.
OFPIPE_BINARY(I8, pack_signed, I16, I16, packs_epi16)
OFPIPE_BINARY(I16, pack_signed, I32, I32, packs_epi32)
OFPIPE_BINARY(U8, pack_unsigned, I16, I16, packus_epi16)
OFPIPE_BINARY(U16, pack_unsigned, I32, I32, packus_epi32)
// Bytes of the first by number. A number is below 16, or from 128 on for a zero.
OFPIPE_BINARY(U8, shuffle, U8, U8, shuffle_epi8)
// The sum of each two neighbouring products, which must fit.
OFPIPE_BINARY(I32, dot, I16, I16, madd_epi16)
OFPIPE_BINARY(I16, dot, U8, I8, maddubs_epi16)
// The product over 65536, rounded down; and over 32768, rounded.
OFPIPE_BINARY(I16, multiply_high, I16, I16, mulhi_epi16)
OFPIPE_BINARY(U16, multiply_high, U16, U16, mulhi_epu16)
OFPIPE_BINARY(I16, multiply_rounded, I16, I16, mulhrs_epi16)
// Not below 0.
OFPIPE_BINARY(U8, subtract_clipped, U8, U8, subs_epu8)
#undef OFPIPE_BINARY

OFPIPE_INLINE I32 add_dot(I32 sums, I16 a, I16 b) {
#if OFPIPE_VECTOR_BYTES == 64
  return I32(_mm512_dpwssd_epi32(Raw(sums), Raw(a), Raw(b)));
#else
  return I32(U32(sums) + U32(dot(a, b)));
#endif
}

// If the first is not a number, these give the second.
OFPIPE_INLINE F32 min(F32 a, F32 b) { return OFPIPE_X86(min_ps)(a, b); }
OFPIPE_INLINE F32 max(F32 a, F32 b) { return OFPIPE_X86(max_ps)(a, b); }

// a * b + c. Only if kFuses is the product not rounded first, so bytes must not depend on that.
constexpr bool kFuses = kBytes > 16;
OFPIPE_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
#if OFPIPE_VECTOR_BYTES == 16
  return a * b + c;
#else
  return OFPIPE_X86(fmadd_ps)(a, b, c);
#endif
}

// Ties go to even.
OFPIPE_INLINE I32 rounded(F32 values) { return I32(OFPIPE_X86(cvtps_epi32)(values)); }

OFPIPE_INLINE F64 floor(F64 values) { return OFPIPE_X86(floor_pd)(values); }

// Of each eight.
OFPIPE_INLINE U64 sum_bytes(U8 bytes) { return U64(OFPIPE_X86(sad_epu8)(Raw(bytes), Raw{})); }

// The even or the odd lanes of one, then of the other.
OFPIPE_INLINE U32 even_lanes(U32 a, U32 b) {
  return U32(OFPIPE_X86(shuffle_ps)(F32(a), F32(b), 0x88));
}
OFPIPE_INLINE U32 odd_lanes(U32 a, U32 b) {
  return U32(OFPIPE_X86(shuffle_ps)(F32(a), F32(b), 0xDD));
}

OFPIPE_INLINE I16 alternate(U32 even, U32 odd) {
#if OFPIPE_VECTOR_BYTES == 64
  return I16(_mm512_mask_blend_epi16(0xAAAAAAAA, Raw(even), Raw(odd)));
#else
  return I16(OFPIPE_X86(blend_epi16)(Raw(even), Raw(odd), 0xAA));
#endif
}

// The lower or the upper 16 bits of each lane of both, in turn.
OFPIPE_INLINE I16 low_shorts(U32 even, U32 odd) { return alternate(even, odd << 16); }
OFPIPE_INLINE I16 high_shorts(U32 even, U32 odd) {
#if OFPIPE_VECTOR_BYTES == 64
  const Raw upper = _mm512_set4_epi32(0x0F0E, 0x0B0A, 0x0706, 0x0302);
  return I16(_mm512_mask_shuffle_epi8(Raw(odd), 0x3333333333333333, Raw(even), upper));
#else
  return alternate(even >> 16, odd);
#endif
}

// Shifts 64 bits up by `count`, and gives those that leave. A count past 31 gives nonsense, except
// that vectors of 64 bytes heed only its lowest five bits.
OFPIPE_INLINE U32 shift_out(U32& high, U32& low, U32 count) {
#if OFPIPE_VECTOR_BYTES == 16  // which has no shift by lane, so it multiplies
  const U64 factor = U64(_mm_cvttps_epi32(F32((count + 127) << 23)));
  const auto times = [](U64 a, U64 b) { return U64(_mm_mul_epu32(Raw(a), Raw(b))); };
  const auto lows = [](U64 a, U64 b) { return U32(_mm_blend_epi16(Raw(a), Raw(b << 32), 0xCC)); };
  const auto highs = [](U64 a, U64 b) { return U32(_mm_blend_epi16(Raw(a >> 32), Raw(b), 0xCC)); };
  const U64 even_low = times(U64(low), factor), odd_low = times(U64(low) >> 32, factor >> 32);
  const U64 even = times(U64(high), factor), odd = times(U64(high) >> 32, factor >> 32);
  high = lows(even, odd) | highs(even_low, odd_low), low = lows(even_low, odd_low);
  return highs(even, odd);
#elif OFPIPE_VECTOR_BYTES == 64
  const auto up = [=](U32 upper, U32 lower) {
    return U32(_mm512_shldv_epi32(Raw(upper), Raw(lower), Raw(count)));
  };
  const U32 taken = up(U32{}, high);
  high = up(high, low), low = up(low, U32{});
  return taken;
#else
  const auto up = [=](U32 bits) { return U32(OFPIPE_X86(sllv_epi32)(Raw(bits), Raw(count))); };
  const auto out = [=](U32 bits) {
    return U32(OFPIPE_X86(srlv_epi32)(Raw(bits), Raw(32 - count)));
  };
  const U32 taken = out(high);
  high = up(high) | out(low), low = up(low);
  return taken;
#endif
}

// A bit for each lane of a comparison's result.
OFPIPE_INLINE uint64_t bits_of(I8 truths) {
#if OFPIPE_VECTOR_BYTES == 64
  return _mm512_movepi8_mask(Raw(truths));
#else
  return static_cast<uint32_t>(OFPIPE_X86(movemask_epi8)(Raw(truths)));
#endif
}

OFPIPE_INLINE bool is_zero(U8 bytes) {
#if OFPIPE_VECTOR_BYTES == 16
  return _mm_testz_si128(Raw(bytes), Raw(bytes));
#elif OFPIPE_VECTOR_BYTES == 32
  return _mm256_testz_si256(Raw(bytes), Raw(bytes));
#else
  return _mm512_test_epi32_mask(Raw(bytes), Raw(bytes)) == 0;
#endif
}

OFPIPE_INLINE void store_half(void* to, Part part, int half) {
  half ? _mm_storeh_pi(static_cast<__m64*>(to), __m128(part)) : _mm_storeu_si64(to, __m128i(part));
}

// The first kSize bytes, to an address that is a multiple of that, past the cache.
template <int kSize>
OFPIPE_INLINE void stream(void* to, U8 bytes) {
  if constexpr (kSize == 8) {
    _mm_stream_si64(static_cast<long long*>(to), Raw(bytes)[0]);
  } else if constexpr (kSize == 16) {
    _mm_stream_si128(static_cast<__m128i*>(to), load<__m128i>(&bytes));
#if OFPIPE_VECTOR_BYTES == 64
  } else if constexpr (kSize == 32) {
    _mm256_stream_si256(static_cast<__m256i*>(to), _mm512_castsi512_si256(Raw(bytes)));
#endif
  } else {
    OFPIPE_X86(stream_ps)(static_cast<float*>(to), F32(bytes));
  }
}

OFPIPE_INLINE void finish_streams() { _mm_sfence(); }

// What crosses parts:
//
// load_repeated     the same 16 bytes in every part
// from_parts        part i is part(i)
// load_lanes        lane i, of 32 or 64 bits, is at address(i). A gather is slower on AMD's
//                   processors, and on Intel's with current microcode
// load_shorts/ints  a byte for each lane
// join_halves       the first halves of all parts, then the second: what puts a pack in order
// join_quarters     the same for a pack of packs
// first/last_parts  the parts of both in turn, from the first or the second half; with one part,
//                   the first or the last vector
// load_picked       a byte for each lane of 16 bits, by its number among kReach bytes in memory.
//                   The upper byte of a number is 128
// deal_quarters     undoes join_quarters
// shift_in          moves each byte to the next lane, and puts another in the first
// truncated         the whole numbers of one vector of doubles, then of the other
// to_floats         the same, rounded to floats
// to_float16        fills the first half of the vector
//
// 64 bytes have only those that the wide kernels use.
constexpr int kReach = kBytes == 64 ? 64 : 16;

}  // namespace ofpipe::OFPIPE_LEVEL

#if OFPIPE_VECTOR_BYTES == 16
#include "kernels/vector/x86_sse4.h"
#elif OFPIPE_VECTOR_BYTES == 32
#include "kernels/vector/x86_avx2.h"
#else
#include "kernels/vector/x86_avx512.h"
#endif

namespace ofpipe::OFPIPE_LEVEL {

OFPIPE_INLINE I16 load_picked(const uint8_t* from, U8 numbers) {
#if OFPIPE_VECTOR_BYTES == 64
  return I16(_mm512_maskz_permutexvar_epi8(0x5555555555555555, Raw(numbers), load<Raw>(from)));
#else
  return I16(shuffle(load_repeated(from), numbers));
#endif
}

// Looks bytes up in a table of 32 or 256.
template <int kSize>
class ByteTable {
 public:
  // A shuffle takes an index modulo 16, and gives 0 for a negative one. Each step down by 16 makes
  // more of them negative, so the XOR of the differences between the rows ends at their own row.
  OFPIPE_INLINE explicit ByteTable(const uint8_t* table) {
    for (int i = 0; i < kSize / 16; ++i) {
      differences_[i] = load_repeated(table + 16 * i);
      if (i % 8) differences_[i] ^= load_repeated(table + 16 * (i - 1));
    }
  }

  OFPIPE_INLINE U8 operator[](U8 index) const {
    U8 rest = kSize > 128 ? index & 0x7F : index, low = {}, high = {};
    for (int row = 0; row < 8 && row < kSize / 16; ++row) {
      low ^= shuffle(differences_[row], rest);
      if constexpr (kSize > 128) high ^= shuffle(differences_[8 + row], rest);
      rest = U8(OFPIPE_X86(subs_epi8)(Raw(rest), Raw(all<U8>(16))));
    }
    return kSize > 128 ? (I8(index) < 0 ? high : low) : low;
  }

 private:
  U8 differences_[kSize / 16];
};

// SSE4.2 brought it, one generation after the rest.
inline bool has_crc_instruction() { return kBytes > 16 || __builtin_cpu_supports("sse4.2"); }

template <class T>
OFPIPE_INLINE uint64_t add_to_crc(uint64_t state, T data) {
  asm("crc32 %1, %0" : "+r"(state) : "r"(data));
  return state;
}

}  // namespace ofpipe::OFPIPE_LEVEL
