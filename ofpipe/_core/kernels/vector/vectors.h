// The vectors that this folder's kernels are written in. The folder is compiled once for each
// level, with OFPIPE_LEVEL as its namespace and OFPIPE_VECTOR_BYTES as the width.
//
// Arithmetic, comparisons and ?: are the compilers' own vector extensions, and a cast keeps the
// bits. What those lack is in x86.h and neon.h. A vector consists of *parts* of 16 bytes. Whatever
// moves lanes does so within each part, unless it says otherwise.
//
// This folder must not use an inline function or template that other files use too, unless that is
// always inlined: the linker could keep this folder's copy for processors that cannot run it.
#pragma once

#include <type_traits>

#include "kernels/levels.h"

#define OFPIPE_INLINE [[gnu::always_inline]] inline

namespace ofpipe::OFPIPE_LEVEL {

constexpr int kBytes = OFPIPE_VECTOR_BYTES;
constexpr int kShorts = kBytes / 2, kInts = kBytes / 4, kParts = kBytes / 16;
static_assert(kBytes <= kWidestVector);

typedef uint8_t U8 __attribute__((vector_size(kBytes)));
typedef int8_t I8 __attribute__((vector_size(kBytes)));
typedef uint16_t U16 __attribute__((vector_size(kBytes)));
typedef int16_t I16 __attribute__((vector_size(kBytes)));
typedef uint32_t U32 __attribute__((vector_size(kBytes)));
typedef int32_t I32 __attribute__((vector_size(kBytes)));
typedef uint64_t U64 __attribute__((vector_size(kBytes)));
typedef float F32 __attribute__((vector_size(kBytes)));
typedef double F64 __attribute__((vector_size(kBytes)));
typedef uint8_t Part __attribute__((vector_size(16)));

template <class V>
using LaneOf = std::decay_t<decltype(V{}[0])>;

// The value in every lane.
template <class V, class T>
OFPIPE_INLINE V all(T value) {
  return static_cast<LaneOf<V>>(value) - V{};
}

template <class V>
OFPIPE_INLINE void store(void* to, V vector) {
  std::memcpy(to, &vector, sizeof vector);
}

}  // namespace ofpipe::OFPIPE_LEVEL

#ifdef __aarch64__
#include "kernels/vector/neon.h"
#else
#include "kernels/vector/x86.h"
#endif

namespace ofpipe::OFPIPE_LEVEL {

template <class V>
OFPIPE_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
OFPIPE_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
OFPIPE_INLINE F32 to_floats(V whole) {
  return __builtin_convertvector(I32(whole), F32);
}

OFPIPE_INLINE I32 truncated(F32 values) { return __builtin_convertvector(values, I32); }

OFPIPE_INLINE I32 counting_from(int first) {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<I32>(kNumbers) + first;
}

// Part i is the 16 bytes at address(i).
template <class V, class Address>
OFPIPE_INLINE V load_parts(Address address) {
  return V(from_parts([&](int i) { return load<Part>(address(i)); }));
}

// The bytes of the first and of the second half of each part.
OFPIPE_INLINE I16 widen_low(U8 bytes) { return I16(zip_low(bytes, U8{})); }
OFPIPE_INLINE I16 widen_high(U8 bytes) { return I16(zip_high(bytes, U8{})); }

// Each part gets four lanes of each, clipped to bytes.
OFPIPE_INLINE U8 pack_bytes(I32 a, I32 b, I32 c, I32 d) {
  return pack_unsigned(pack_signed(a, b), pack_signed(c, d));
}

// Lane i is the sum of all lanes of v[i].
OFPIPE_INLINE I32 sum_each(const I32 (&v)[kInts]) {
  const auto fold = [](I32 a, I32 b) {
    return I32(even_lanes(U32(a), U32(b)) + odd_lanes(U32(a), U32(b)));
  };
  return I32(from_parts([&](int part) {
    const I32* const four = v + 4 * part;
    const I32 sums = fold(fold(four[0], four[1]), fold(four[2], four[3]));
    typedef uint32_t Four __attribute__((vector_size(16)));
    Four total = {};
    for (int i = 0; i < kParts; ++i) total += Four(part_of(U8(sums), i));
    return Part(total);
  }));
}

// The two factors of `dot`, for every lane.
OFPIPE_INLINE I16 factor_pair(int first, int second) {
  return I16(all<U32>(static_cast<uint32_t>(second) << 16 | (first & 0xFFFF)));
}

// Of four by four bytes in each part.
OFPIPE_INLINE U8 transpose_bytes(U8 bytes) {
  static constexpr uint8_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return shuffle(bytes, load_repeated(kOrder));
}

// Of eight by eight lanes in each part.
OFPIPE_INLINE void transpose(I16 (&v)[8]) {
  I32 pairs[8];
  U64 quads[8];
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = I32(zip_low(v[i], v[i + 1])), pairs[i + 1] = I32(zip_high(v[i], v[i + 1]));
  }
  for (int i = 0; i < 4; ++i) {
    const I32 a = pairs[i / 2 * 4 + i % 2], b = pairs[i / 2 * 4 + i % 2 + 2];
    quads[2 * i] = U64(zip_low(a, b)), quads[2 * i + 1] = U64(zip_high(a, b));
  }
  for (int i = 0; i < 4; ++i) {
    v[2 * i] = I16(zip_low(quads[i], quads[i + 4]));
    v[2 * i + 1] = I16(zip_high(quads[i], quads[i + 4]));
  }
}

// Of the parts of as many vectors.
OFPIPE_INLINE void transpose_parts(I16* v) {
  for (int done = 1; done < kParts; done *= 2) {
    I16 old[kParts];
    for (int i = 0; i < kParts; ++i) old[i] = v[i];
    for (int i = 0; i < kParts; ++i) {
      const I16 a = old[i / 2], b = old[(i + kParts) / 2];
      v[i] = i % 2 ? last_parts(a, b) : first_parts(a, b);
    }
  }
}

// Writes the two results of a zip in order.
OFPIPE_INLINE void store_zipped(void* to, I16 low, I16 high) {
  store(to, first_parts(low, high));
  store(static_cast<uint8_t*>(to) + kBytes, last_parts(low, high));
}

// Writes piece number `i` of kSize bytes.
template <int kSize>
OFPIPE_INLINE void store_piece(void* to, U8 bytes, int i = 0) {
  if constexpr (kSize == 4) {
    store(to, U32(bytes)[i]);
  } else if constexpr (kSize == 8) {
    store_half(to, part_of(bytes, i / 2), i % 2);
  } else if constexpr (kSize == 16) {
    store(to, part_of(bytes, i));
  } else {
    std::memcpy(to, reinterpret_cast<const uint8_t*>(&bytes) + i * kSize, kSize);
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
