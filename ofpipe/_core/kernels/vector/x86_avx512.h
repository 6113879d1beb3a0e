// The functions of x86.h that AVX-512 has in a form of its own. x86.h says what each does.
#pragma once

namespace ofpipe::OFPIPE_LEVEL {

OFPIPE_INLINE U8 load_repeated(const void* from) {
  return U8(_mm512_broadcast_i32x4(load<__m128i>(from)));
}
OFPIPE_INLINE Part part_of(U8 bytes, int i) {
  return Part(i == 0   ? _mm512_castsi512_si128(Raw(bytes))
              : i == 1 ? _mm512_extracti32x4_epi32(Raw(bytes), 1)
              : i == 2 ? _mm512_extracti32x4_epi32(Raw(bytes), 2)
                       : _mm512_extracti32x4_epi32(Raw(bytes), 3));
}

template <class Function>
OFPIPE_INLINE U8 from_parts(Function part) {
  const Raw two = _mm512_inserti32x4(_mm512_castsi128_si512(__m128i(part(0))), __m128i(part(1)), 1);
  return U8(_mm512_inserti32x4(_mm512_inserti32x4(two, __m128i(part(2)), 2), __m128i(part(3)), 3));
}

template <class V, class Address>
OFPIPE_INLINE V load_lanes(Address address) {
  typedef LaneOf<V> Few __attribute__((vector_size(16)));
  const auto at = [&](int i) { return load<LaneOf<V>>(address(i)); };
  return V(from_parts([&](int part) {
    if constexpr (sizeof(LaneOf<V>) == 8) {
      return Few{at(2 * part), at(2 * part + 1)};
    } else {
      return Few{at(4 * part), at(4 * part + 1), at(4 * part + 2), at(4 * part + 3)};
    }
  }));
}

// Lanes of 32 bits by their numbers. It is quicker than load_lanes if a chain of work waits for it.
OFPIPE_INLINE U32 gather(uintptr_t address, U32 numbers) {
  return U32(_mm512_i32gather_epi32(Raw(numbers), reinterpret_cast<const void*>(address), 4));
}

// In each part: the products without carries of both first halves and of both second, and `more`,
// all added without carries.
OFPIPE_INLINE U64 add_carryless_dot(U64 more, U64 a, U64 b) {
  return more ^ U64(_mm512_clmulepi64_epi128(Raw(a), Raw(b), 0x00)) ^
         U64(_mm512_clmulepi64_epi128(Raw(a), Raw(b), 0x11));
}

OFPIPE_INLINE I16 load_shorts(const uint8_t* from) {
  return I16(_mm512_cvtepu8_epi16(load<__m256i>(from)));
}
OFPIPE_INLINE I32 load_ints(const uint8_t* from) {
  return I32(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}

OFPIPE_INLINE U8 join_halves(U8 bytes) {
  return U8(_mm512_permutexvar_epi64(Raw(U64{0, 2, 4, 6, 1, 3, 5, 7}), Raw(bytes)));
}
OFPIPE_INLINE U8 join_quarters(U8 bytes) {
  const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return U8(_mm512_permutexvar_epi32(Raw(order), Raw(bytes)));
}
OFPIPE_INLINE I16 first_parts(I16 a, I16 b) {
  return I16(_mm512_permutex2var_epi64(Raw(a), Raw(U64{0, 1, 8, 9, 2, 3, 10, 11}), Raw(b)));
}
OFPIPE_INLINE I16 last_parts(I16 a, I16 b) {
  return I16(_mm512_permutex2var_epi64(Raw(a), Raw(U64{4, 5, 12, 13, 6, 7, 14, 15}), Raw(b)));
}
OFPIPE_INLINE U8 deal_quarters(U8 bytes) { return join_quarters(bytes); }

OFPIPE_INLINE U8 to_float16(F32 values) {
  return U8(
      _mm512_castsi256_si512(_mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT)));
}

}  // namespace ofpipe::OFPIPE_LEVEL
