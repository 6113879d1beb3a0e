#include "kernels/crc_constants.h"
#include "kernels/levels.h"
#include "memory.h"

namespace ofpipe::portable {
namespace {

// What a byte adds to the register once 0 to 7 more bytes have followed it.
struct Tables {
  uint32_t after[8][256] = {};

  constexpr Tables() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t state = byte;
      for (auto& table : after) table[byte] = state = crc::shift_by_bits(state, 8);
    }
  }
};

constexpr Tables kTables;

}  // namespace

uint32_t crc32c(const uint8_t* data, size_t size) {
  uint32_t state = ~0u;
  for (; size >= 8; data += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(data) ^ state;
    state = 0;
    for (int i = 0; i < 8; ++i) state ^= kTables.after[7 - i][word >> (8 * i) & 0xFF];
  }
  for (; size > 0; ++data, --size) state = (state >> 8) ^ kTables.after[0][(state ^ *data) & 0xFF];
  return ~state;
}

}  // namespace ofpipe::portable
