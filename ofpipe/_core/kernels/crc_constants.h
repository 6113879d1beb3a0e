// CRC-32C (Castagnoli), bit-reflected.
#pragma once

#include <cstdint>

namespace ofpipe::crc {

// The register after `count` more zero bits.
constexpr uint32_t shift_by_bits(uint32_t state, int count) {
  for (int i = 0; i < count; ++i) state = (state >> 1) ^ (state & 1 ? 0x82F63B78 : 0);
  return state;
}

}  // namespace ofpipe::crc
