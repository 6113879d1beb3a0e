// Look-up tables for a file's Huffman codes.
#pragma once

#include "jpeg/header.h"

namespace ofpipe {

// Of a definition that the header has checked: 16 counts, then as many symbols.
bool is_valid_table(int slot, Bytes definition);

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
        visit(code, length, describe(is_dc(slot), code, length, *meaning++));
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

  bool build(int slot, Bytes definition);
  Symbol search(int slot, uint64_t bits) const;

  alignas(64) Symbol entries_[kHuffmanSlots * kTableSize];
  Slot slots_[kHuffmanSlots] = {};
};

}  // namespace ofpipe
