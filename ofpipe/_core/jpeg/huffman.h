// Look-up tables for a file's Huffman codes.
#pragma once

#include "jpeg/header.h"

namespace ofpipe {

constexpr int kLookupBits = 10;
constexpr int kLookupSize = 1 << kLookupBits;
constexpr int kStopSlot = kHuffmanSlots;  // a table that knows no code, and so ends a run

// One code with its value bits. With `last` the position of the coefficient before it, its own
// position is (last + advance) | fill, so the end of a block needs no branch: it is a zero at 63.
struct Symbol {
  int bits = 0;  // 0: no such code
  int advance = 0;
  int fill = 0;
  int16_t value = 0;
};

// Symbols by slot * kLookupSize + the next kLookupBits of the scan. An entry exists where the
// code and the first value bit, which is the sign, both fit. The value is then the top `bits` of
// the scan plus `bias`: that takes the code away and extends the sign in one addition.
struct SymbolLookup {
  static constexpr int kEntries = (kHuffmanSlots + 1) * kLookupSize;
  uint8_t bits[kEntries];  // 0: ask HuffmanTables::decode
  uint8_t advance[kEntries];
  uint8_t fill[kEntries];
  uint16_t bias[kEntries];
  uint8_t code_bits[kEntries];
};

class HuffmanTables {
 public:
  explicit HuffmanTables(SymbolLookup& lookup) : lookup_(lookup) {}

  // Builds the tables that the scan uses, unless they are the last file's. False if one is invalid.
  bool assign(const Header& header);

  // The symbol at the top of `bits`, whatever its length.
  Symbol decode(int slot, uint64_t bits) const {
    const size_t entry = slot * kLookupSize + (bits >> (64 - kLookupBits));
    const int length = lookup_.bits[entry];
    if (length == 0) return decode_long(slot, bits);
    const auto value = static_cast<int16_t>((bits >> (64 - length)) + lookup_.bias[entry]);
    return {length, lookup_.advance[entry], lookup_.fill[entry], value};
  }

  const SymbolLookup& lookup() const { return lookup_; }

  // Changes whenever the slot's table does.
  uint64_t revision(int slot) const { return slots_[slot].revision; }

 private:
  struct Slot {
    uint8_t definition[16 + 256];
    size_t definition_size = 0;
    uint64_t revision = 0;
    int code_end[17];       // by length: one past the last code
    int symbol_offset[17];  // by length: added to a code, gives its symbol's number
  };

  bool build(int slot, Bytes definition);
  void enter(int slot, int code, int length, int symbol);
  Symbol decode_long(int slot, uint64_t bits) const;

  SymbolLookup& lookup_;
  Slot slots_[kHuffmanSlots] = {};
};

}  // namespace ofpipe
