// Look-up tables for a file's Huffman codes.
#pragma once

#include "jpeg/header.h"

namespace ofpipe {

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

class HuffmanTables {
 public:
  // Builds the tables that the scan uses, unless they are the last file's. False if one is invalid.
  bool assign(const Header& header);

  // All slots' tables, end to end.
  const Symbol* entries() const { return entries_; }

  // The symbol at the top of `bits`; unknown if there is no such code.
  Symbol decode(int slot, uint64_t bits) const {
    const Symbol symbol = entries_[slot * kTableSize + table_index(indexed_bits(bits))];
    return symbol.bits == Symbol::kUnknown ? search(slot, bits) : symbol;
  }

  // Calls visit(code, length, symbol) from the shortest code on. The bias is a negative value's.
  template <class Visit>
  void for_each_code(int slot, Visit visit) const {
    const uint8_t* const definition = slots_[slot].definition;
    const uint8_t* meaning = definition + 16;
    for (int length = 1, code = 0; length <= 16; ++length, code <<= 1) {
      for (int i = 0; i < definition[length - 1]; ++i, ++code) {
        visit(code, length, describe(slot, code, length, *meaning++));
      }
    }
  }

  // Changes whenever the slot's table does.
  uint64_t revision(int slot) const { return slots_[slot].revision; }

 private:
  struct Slot {
    uint8_t definition[16 + 256];
    size_t definition_size = 0;
    uint64_t revision = 0;
  };

  static Symbol describe(int slot, int code, int length, int meaning);
  bool build(int slot, Bytes definition);
  Symbol search(int slot, uint64_t bits) const;

  alignas(64) Symbol entries_[kHuffmanSlots * kTableSize];
  Slot slots_[kHuffmanSlots] = {};
};

}  // namespace ofpipe
