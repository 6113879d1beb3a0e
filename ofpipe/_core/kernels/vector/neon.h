// What vectors.h needs of NEON. x86.h says what each name does.
#pragma once

#include <arm_neon.h>

#ifndef __ARM_FEATURE_CRC32
#include <sys/auxv.h>
#endif

namespace ofpipe::OFPIPE_LEVEL {

static_assert(kParts == 1);

#define OFPIPE_BINARY(V, name, Raw, instruction) \
  OFPIPE_INLINE V name(V a, V b) { return V(instruction(Raw(a), Raw(b))); }

OFPIPE_BINARY(U8, zip_low, uint8x16_t, vzip1q_u8)
OFPIPE_BINARY(U8, zip_high, uint8x16_t, vzip2q_u8)
OFPIPE_BINARY(I16, zip_low, int16x8_t, vzip1q_s16)
OFPIPE_BINARY(I16, zip_high, int16x8_t, vzip2q_s16)
OFPIPE_BINARY(I32, zip_low, int32x4_t, vzip1q_s32)
OFPIPE_BINARY(I32, zip_high, int32x4_t, vzip2q_s32)
OFPIPE_BINARY(U64, zip_low, uint64x2_t, vzip1q_u64)
OFPIPE_BINARY(U64, zip_high, uint64x2_t, vzip2q_u64)
OFPIPE_BINARY(U32, even_lanes, uint32x4_t, vuzp1q_u32)
OFPIPE_BINARY(U32, odd_lanes, uint32x4_t, vuzp2q_u32)
OFPIPE_BINARY(U8, shuffle, uint8x16_t, vqtbl1q_u8)
OFPIPE_BINARY(I16, multiply_rounded, int16x8_t, vqrdmulhq_s16)
OFPIPE_BINARY(U8, subtract_clipped, uint8x16_t, vqsubq_u8)
OFPIPE_BINARY(F32, min, float32x4_t, vminnmq_f32)
OFPIPE_BINARY(F32, max, float32x4_t, vmaxnmq_f32)
#undef OFPIPE_BINARY

OFPIPE_INLINE I8 pack_signed(I16 a, I16 b) { return I8(vqmovn_high_s16(vqmovn_s16(a), b)); }
OFPIPE_INLINE I16 pack_signed(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
OFPIPE_INLINE U8 pack_unsigned(I16 a, I16 b) { return vqmovun_high_s16(vqmovun_s16(a), b); }
OFPIPE_INLINE U16 pack_unsigned(I32 a, I32 b) { return vqmovun_high_s32(vqmovun_s32(a), b); }

OFPIPE_INLINE I32 dot(I16 a, I16 b) {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

OFPIPE_INLINE I32 add_dot(I32 sums, I16 a, I16 b) { return I32(U32(sums) + U32(dot(a, b))); }

OFPIPE_INLINE I16 dot(U8 a, I8 b) {
  return I16(U16(a) & 255) * (I16(U16(b) << 8) >> 8) + I16(U16(a) >> 8) * (I16(b) >> 8);
}

OFPIPE_INLINE I16 multiply_high(I16 a, I16 b) {
  return vuzp2q_s16(I16(vmull_s16(vget_low_s16(a), vget_low_s16(b))), I16(vmull_high_s16(a, b)));
}

OFPIPE_INLINE U16 multiply_high(U16 a, U16 b) {
  return vuzp2q_u16(U16(vmull_u16(vget_low_u16(a), vget_low_u16(b))), U16(vmull_high_u16(a, b)));
}

constexpr bool kFuses = true;
OFPIPE_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }

OFPIPE_INLINE I32 rounded(F32 values) { return vcvtnq_s32_f32(values); }

OFPIPE_INLINE F64 floor(F64 values) { return vrndmq_f64(values); }

OFPIPE_INLINE U64 sum_bytes(U8 bytes) { return U64(vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(bytes)))); }

OFPIPE_INLINE I16 low_shorts(U32 even, U32 odd) { return vtrn1q_s16(I16(even), I16(odd)); }
OFPIPE_INLINE I16 high_shorts(U32 even, U32 odd) { return vtrn2q_s16(I16(even), I16(odd)); }

OFPIPE_INLINE U32 shift_out(U32& high, U32& low, U32 count) {
  const I32 up = I32(count), down = up - 32;
  const U32 taken = vshlq_u32(high, down);
  high = vshlq_u32(high, up) | vshlq_u32(low, down), low = vshlq_u32(low, up);
  return taken;
}

OFPIPE_INLINE uint64_t bits_of(I8 truths) {
  const U8 bits = U8(truths) & U8(all<U64>(0x8040201008040201));
  return vaddvq_u16(U16(zip_low(bits, vextq_u8(bits, bits, 8))));
}

OFPIPE_INLINE bool is_zero(U8 bytes) { return vmaxvq_u32(U32(bytes)) == 0; }

OFPIPE_INLINE void store_half(void* to, Part part, int half) { store(to, U64(part)[half]); }

// Arm's cores notice by themselves when whole cache lines are written.
template <int kSize>
OFPIPE_INLINE void stream(void* to, U8 bytes) {
  std::memcpy(to, &bytes, kSize);
}

OFPIPE_INLINE void finish_streams() {}

OFPIPE_INLINE U8 load_repeated(const void* from) { return load<U8>(from); }
OFPIPE_INLINE Part part_of(U8 bytes, int) { return bytes; }

template <class Function>
OFPIPE_INLINE U8 from_parts(Function part) {
  return part(0);
}

template <class V, class Address>
OFPIPE_INLINE V load_lanes(Address address) {
  V lanes = {};
  for (size_t i = 0; i < kBytes / sizeof lanes[0]; ++i) lanes[i] = load<LaneOf<V>>(address(i));
  return lanes;
}

OFPIPE_INLINE I16 load_shorts(const uint8_t* from) { return I16(vmovl_u8(vld1_u8(from))); }

OFPIPE_INLINE I32 load_ints(const uint8_t* from) {
  const U8 order = U8(U32{0, 1, 2, 3} | 0x80808000);
  return I32(shuffle(U8(all<U32>(load<uint32_t>(from))), order));
}

constexpr int kReach = 16;
OFPIPE_INLINE I16 load_picked(const uint8_t* from, U8 numbers) {
  return I16(shuffle(load<U8>(from), numbers));
}

OFPIPE_INLINE U8 join_halves(U8 bytes) { return bytes; }
OFPIPE_INLINE U8 join_quarters(U8 bytes) { return bytes; }
OFPIPE_INLINE I16 first_parts(I16 a, I16) { return a; }
OFPIPE_INLINE I16 last_parts(I16, I16 b) { return b; }
OFPIPE_INLINE U8 deal_quarters(U8 bytes) { return bytes; }
OFPIPE_INLINE U8 shift_in(U8 bytes, uint8_t first) { return vextq_u8(all<U8>(first), bytes, 15); }

OFPIPE_INLINE I32 truncated(F64 a, F64 b) {
  return vuzp1q_s32(I32(vcvtq_s64_f64(a)), I32(vcvtq_s64_f64(b)));
}

OFPIPE_INLINE F32 to_floats(F64 a, F64 b) { return vcvt_high_f32_f64(vcvt_f32_f64(a), b); }

OFPIPE_INLINE U8 to_float16(F32 values) {
  return U8(vcombine_u16(vreinterpret_u16_f16(vcvt_f16_f32(values)), vdup_n_u16(0)));
}

template <int kSize>
class ByteTable {
 public:
  OFPIPE_INLINE explicit ByteTable(const uint8_t* table) { std::memcpy(rows_, table, kSize); }

  // An index past the 64 bytes of a row leaves the lane as it is.
  OFPIPE_INLINE U8 operator[](U8 index) const {
    if constexpr (kSize == 32) {
      return vqtbl2q_u8(rows_[0], index);
    } else {
      U8 found = vqtbl4q_u8(rows_[0], index);
      for (int i = 1; i < kSize / 64; ++i) found = vqtbx4q_u8(found, rows_[i], index -= 64);
      return found;
    }
  }

 private:
  std::conditional_t<kSize == 32, uint8x16x2_t, uint8x16x4_t> rows_[(kSize + 63) / 64];
};

// It is optional before Armv8.1.
inline bool has_crc_instruction() {
#ifdef __ARM_FEATURE_CRC32
  return true;
#else
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#endif
}

template <class T>
OFPIPE_INLINE uint64_t add_to_crc(uint64_t state, T data) {
  if constexpr (sizeof data == 8) {
    asm(".arch_extension crc\n crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(data));
  } else {
    asm(".arch_extension crc\n crc32cb %w0, %w0, %w1" : "+r"(state) : "r"(data));
  }
  return state;
}

}  // namespace ofpipe::OFPIPE_LEVEL
