// The functions of x86.h that AVX2 has in a form of its own. x86.h says what each does.
#pragma once

namespace ofpipe::OFPIPE_LEVEL {

OFPIPE_INLINE U8 load_repeated(const void* from) {
  return U8(_mm256_broadcastsi128_si256(load<__m128i>(from)));
}
OFPIPE_INLINE Part part_of(U8 bytes, int i) {
  return Part(i ? _mm256_extracti128_si256(Raw(bytes), 1) : _mm256_castsi256_si128(Raw(bytes)));
}

template <class Function>
OFPIPE_INLINE U8 from_parts(Function part) {
  return U8(_mm256_inserti128_si256(_mm256_castsi128_si256(__m128i(part(0))), __m128i(part(1)), 1));
}

// Broadcasts from memory and blends keep off the one port that shuffles.
template <class V, class Address>
OFPIPE_INLINE V load_lanes(Address address) {
  const auto at = [&](int i) { return Raw(all<V>(load<LaneOf<V>>(address(i)))); };
  const auto two = [&](int i) {
    if constexpr (sizeof(LaneOf<V>) == 8) {
      return at(i);
    } else {
      return _mm256_blend_epi32(at(2 * i), at(2 * i + 1), 0xAA);
    }
  };
  return V(_mm256_blend_epi32(_mm256_blend_epi32(two(0), two(1), 0xCC),
                              _mm256_blend_epi32(two(2), two(3), 0xCC), 0xF0));
}

OFPIPE_INLINE I16 load_shorts(const uint8_t* from) {
  return I16(_mm256_cvtepu8_epi16(load<__m128i>(from)));
}
OFPIPE_INLINE I32 load_ints(const uint8_t* from) {
  return I32(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

OFPIPE_INLINE U8 join_halves(U8 bytes) { return U8(_mm256_permute4x64_epi64(Raw(bytes), 0xD8)); }
OFPIPE_INLINE U8 join_quarters(U8 bytes) {
  return U8(_mm256_permutevar8x32_epi32(Raw(bytes), Raw(I32{0, 4, 1, 5, 2, 6, 3, 7})));
}
OFPIPE_INLINE I16 first_parts(I16 a, I16 b) {
  return I16(_mm256_permute2x128_si256(Raw(a), Raw(b), 0x20));
}
OFPIPE_INLINE I16 last_parts(I16 a, I16 b) {
  return I16(_mm256_permute2x128_si256(Raw(a), Raw(b), 0x31));
}
OFPIPE_INLINE U8 deal_quarters(U8 bytes) {
  return U8(_mm256_permutevar8x32_epi32(Raw(bytes), Raw(I32{0, 2, 4, 6, 1, 3, 5, 7})));
}
OFPIPE_INLINE U8 shift_in(U8 bytes, uint8_t first) {
  return U8(_mm256_alignr_epi8(Raw(bytes), Raw(first_parts(I16(all<U8>(first)), I16(bytes))), 15));
}

OFPIPE_INLINE I32 truncated(F64 a, F64 b) {
  return I32(from_parts([&](int part) { return Part(_mm256_cvttpd_epi32(part ? b : a)); }));
}

OFPIPE_INLINE F32 to_floats(F64 a, F64 b) {
  return F32(from_parts([&](int part) { return Part(_mm256_cvtpd_ps(part ? b : a)); }));
}

OFPIPE_INLINE U8 to_float16(F32 values) {
  return U8(_mm256_castsi128_si256(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)));
}

}  // namespace ofpipe::OFPIPE_LEVEL
