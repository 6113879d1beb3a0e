// The functions of x86.h that SSE4.1 has in a form of its own. x86.h says what each does.
#pragma once

namespace ofpipe::OFPIPE_LEVEL {

OFPIPE_INLINE U8 load_repeated(const void* from) { return load<U8>(from); }
OFPIPE_INLINE Part part_of(U8 bytes, int) { return bytes; }

template <class Function>
OFPIPE_INLINE U8 from_parts(Function part) {
  return part(0);
}

template <class V, class Address>
OFPIPE_INLINE V load_lanes(Address address) {
  const auto at = [&](int i) { return load<LaneOf<V>>(address(i)); };
  if constexpr (sizeof(LaneOf<V>) == 8) {
    return V{at(0), at(1)};
  } else {
    return V{at(0), at(1), at(2), at(3)};
  }
}

OFPIPE_INLINE I16 load_shorts(const uint8_t* from) {
  return I16(_mm_cvtepu8_epi16(_mm_loadu_si64(from)));
}
OFPIPE_INLINE I32 load_ints(const uint8_t* from) {
  return I32(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load<int>(from))));
}

OFPIPE_INLINE U8 join_halves(U8 bytes) { return bytes; }
OFPIPE_INLINE U8 join_quarters(U8 bytes) { return bytes; }
OFPIPE_INLINE I16 first_parts(I16 a, I16) { return a; }
OFPIPE_INLINE I16 last_parts(I16, I16 b) { return b; }
OFPIPE_INLINE U8 deal_quarters(U8 bytes) { return bytes; }
OFPIPE_INLINE U8 shift_in(U8 bytes, uint8_t first) {
  return U8(_mm_alignr_epi8(Raw(bytes), Raw(all<U8>(first)), 15));
}

OFPIPE_INLINE I32 truncated(F64 a, F64 b) {
  return I32(_mm_unpacklo_epi64(_mm_cvttpd_epi32(a), _mm_cvttpd_epi32(b)));
}

OFPIPE_INLINE F32 to_floats(F64 a, F64 b) {
  return _mm_movelh_ps(_mm_cvtpd_ps(a), _mm_cvtpd_ps(b));
}

// As the one of shared/formats.h.
OFPIPE_INLINE U8 to_float16(F32 values) {
  const U32 bits = U32(values) & 0x7FFFFFFF;
  const U32 normal = (bits - ((127 - 15) << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  const U32 finite = F32(bits) < 0x1p-14f ? U32(F32(bits) + 0.5f) & 0x7FF : normal;
  const U32 size = F32(bits) >= 65520 ? all<U32>(0x7C00) : finite;
  const I32 halves = I32(size | (U32(values) >> 16 & 0x8000));
  return U8(pack_unsigned(halves, halves));
}

}  // namespace ofpipe::OFPIPE_LEVEL
