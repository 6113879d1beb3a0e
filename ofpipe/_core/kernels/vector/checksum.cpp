// The CRC instruction takes three cycles but starts every cycle, so three stretches run at once.
#include "kernels/crc_constants.h"
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr size_t kStretch = 512;

// Carries a register across one stretch of zeros. That is linear, so it splits into bytes.
struct Carry {
  uint32_t of_byte[4][256] = {};

  constexpr Carry() {
    for (int bit = 0; bit < 32; ++bit) {
      const uint32_t carried = crc::shift_by_bits(1u << bit, 8 * kStretch);
      for (int byte = 0; byte < 256; ++byte) {
        if (byte >> (bit % 8) & 1) of_byte[bit / 8][byte] ^= carried;
      }
    }
  }

  uint64_t operator()(uint64_t state) const {
    return of_byte[0][state & 0xFF] ^ of_byte[1][state >> 8 & 0xFF] ^
           of_byte[2][state >> 16 & 0xFF] ^ of_byte[3][state >> 24 & 0xFF];
  }
};

constexpr Carry kCarry;

inline uint64_t add_word(uint64_t state, const uint8_t* data) {
  return add_to_crc(state, load<uint64_t>(data));
}

#if OFPIPE_VECTOR_BYTES == 64
// Shortens a message to one run that leaves the same register: multiplying without carries moves
// each 16 bytes on to the next run, where they are added. Takes all whole runs, and at least one.
constexpr size_t kFolded = 4 * kBytes;

inline uint64_t add_folded(uint64_t state, const uint8_t*& data, size_t& size) {
  static constexpr uint64_t kFactors[] = {crc::shift_by_bits(1u << 31, 8 * kFolded + 31),
                                          crc::shift_by_bits(1u << 31, 8 * kFolded - 33)};
  const U64 factors = U64(load_repeated(kFactors));
  U64 run[4];
  for (int i = 0; i < 4; ++i) run[i] = load<U64>(data + i * kBytes);
  run[0] ^= U64{state};
  for (data += kFolded, size -= kFolded; size >= kFolded; data += kFolded, size -= kFolded) {
    for (int i = 0; i < 4; ++i)
      run[i] = add_carryless_dot(load<U64>(data + i * kBytes), run[i], factors);
  }
  uint8_t left[kFolded];
  for (int i = 0; i < 4; ++i) store(left + i * kBytes, run[i]);
  state = 0;
  for (size_t i = 0; i < kFolded; i += 8) state = add_word(state, left + i);
  return state;
}
#endif

}  // namespace

uint32_t crc32c(const uint8_t* data, size_t size) {
  if (!has_crc_instruction()) return portable::crc32c(data, size);
  uint64_t state = ~0u;
#if OFPIPE_VECTOR_BYTES == 64
  if (size >= 2 * kFolded) state = add_folded(state, data, size);
#endif
  for (; size >= 3 * kStretch; data += 3 * kStretch, size -= 3 * kStretch) {
    uint64_t second = 0, third = 0;
    for (size_t i = 0; i < kStretch; i += 8) {
      state = add_word(state, data + i);
      second = add_word(second, data + kStretch + i);
      third = add_word(third, data + 2 * kStretch + i);
    }
    state = kCarry(kCarry(state) ^ second) ^ third;
  }
  for (; size >= 8; data += 8, size -= 8) state = add_word(state, data);
  for (; size > 0; ++data, --size) state = add_to_crc(state, *data);
  return ~static_cast<uint32_t>(state);
}

}  // namespace ofpipe::OFPIPE_LEVEL
