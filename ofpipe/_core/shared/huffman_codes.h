// What the codes of a scan mean, and where a look-up table keeps them.
#pragma once

#include "shared/basics.h"

namespace ofpipe {

constexpr int kMaxBlocksPerMcu = 10;

// The natural (row-major) position of each coefficient in the order of the scan.
inline constexpr uint8_t kNaturalOrder[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// A table is indexed by how many ones the next bits start with, and the seven bits after their
// first zero. Long JPEG codes are long in their ones, so one look-up serves codes of all lengths.
// Those two numbers are the exponent and the top of the mantissa of the inverted bits as a float.
constexpr int kIndexedBits = 18;  // a code, a sign, and a last one that keeps the float above zero
constexpr int kTableSize = kIndexedBits << 7;
constexpr int kFirstIndex = 127 << 7;  // the top half of the float 1

inline int32_t indexed_bits(uint64_t next_bits) {
  return static_cast<int32_t>(~next_bits >> (64 - kIndexedBits)) | 1;
}

inline int table_index(int32_t indexed) {
  const float number = static_cast<float>(indexed);
  uint32_t word;
  std::memcpy(&word, &number, sizeof word);
  return static_cast<int>(word >> 16) - kFirstIndex;
}

// One code with its value bits.
struct Symbol {
  static constexpr uint8_t kUnknown = 0xFF, kEndsBlock = 64;

  uint8_t bits = kUnknown;
  uint8_t advance = 0;  // in coefficients, but never past the block's end
  // Less the symbol's inverted bits, this is its value: the code goes and the sign is extended.
  uint16_t bias = 0;

  int16_t value(uint64_t next_bits) const {
    return static_cast<int16_t>(bias - (~next_bits >> (64 - bits)));
  }
};

inline int all_ones(int count) { return (1 << count) - 1; }

inline Symbol as_positive(Symbol symbol, int code_length) {
  symbol.bias = static_cast<uint16_t>(symbol.bias + all_ones(symbol.bits - code_length));
  return symbol;
}

// A DC symbol is below 16, so it reads as a run of none.
inline Symbol describe(bool is_dc, int code, int length, int meaning) {
  const int run = meaning >> 4, value_bits = meaning & 15;
  const bool ends_block = !is_dc && value_bits == 0 && run != 15;
  return {static_cast<uint8_t>(length + value_bits),
          static_cast<uint8_t>(ends_block ? Symbol::kEndsBlock : run + 1),
          static_cast<uint16_t>((all_ones(length) - code) << value_bits)};
}

// For the codes that have no entry. A definition is 16 counts, then the symbols.
inline Symbol find_symbol(bool is_dc, const uint8_t* definition, uint64_t bits) {
  const uint8_t* const counts = definition;
  const uint8_t* meanings = counts + 16;
  for (int length = 1, first_code = 0; length <= 16; ++length, first_code <<= 1) {
    const int code = static_cast<int>(bits >> (64 - length)), count = counts[length - 1];
    if (code - first_code < count) {
      const Symbol symbol = describe(is_dc, code, length, meanings[code - first_code]);
      return bits << length >> 63 ? as_positive(symbol, length) : symbol;
    }
    first_code += count, meanings += count;
  }
  return {};
}

// Where a code's entries start. They end where those of the code before it start, and the first
// half of them is for positive values.
inline int first_entry(int code, int length) {
  return table_index((all_ones(length) - code) << (kIndexedBits - length));
}

// Else the index has no room for the sign.
inline bool has_entries(int code, int length) { return all_ones(length) - code < 128; }

}  // namespace ofpipe
