#include "jpeg/huffman.h"

#include <algorithm>

namespace ofpipe {
namespace {

int all_ones(int count) { return (1 << count) - 1; }

Symbol as_positive(Symbol symbol, int code_length) {
  symbol.bias = static_cast<uint16_t>(symbol.bias + all_ones(symbol.bits - code_length));
  return symbol;
}

// The header has made sure that the counts add up to the symbols.
bool is_valid(int slot, Bytes definition) {
  for (int length = 1, code = 0; length <= 16; ++length, code <<= 1) {
    code += definition.data[length - 1];
    if (code > all_ones(length)) return false;  // the code of all ones is reserved
  }
  return !is_dc(slot) || std::all_of(definition.data + 16, definition.data + definition.size,
                                     [](uint8_t meaning) { return meaning < 16; });
}

}  // namespace

// A DC symbol is below 16, so it reads as a run of none.
Symbol HuffmanTables::describe(int slot, int code, int length, int meaning) {
  const int run = meaning >> 4, value_bits = meaning & 15;
  const bool ends_block = !is_dc(slot) && value_bits == 0 && run != 15;
  return {static_cast<uint8_t>(length + value_bits),
          static_cast<uint8_t>(ends_block ? Symbol::kEndsBlock : run + 1),
          static_cast<uint16_t>((all_ones(length) - code) << value_bits)};
}

bool HuffmanTables::assign(const Header& header) {
  for (int c = 0; c < header.component_count; ++c) {
    for (const int slot : {header.components[c].dc_slot, header.components[c].ac_slot}) {
      const Bytes wanted = header.huffman[slot];
      const bool built = slots_[slot].definition_size == wanted.size &&
                         std::memcmp(slots_[slot].definition, wanted.data, wanted.size) == 0;
      if (!built && !build(slot, wanted)) return false;
    }
  }
  return true;
}

bool HuffmanTables::build(int slot, Bytes definition) {
  if (!is_valid(slot, definition)) return false;
  std::memcpy(slots_[slot].definition, definition.data, definition.size);
  slots_[slot].definition_size = definition.size;
  ++slots_[slot].revision;
  // Codes rise, so their indices fall, and without a gap.
  Symbol* const table = entries_ + slot * kTableSize;
  int end = kTableSize;
  for_each_code(slot, [&](int code, int length, Symbol symbol) {
    const int inverted = all_ones(length) - code;
    const int start = table_index(inverted << (kIndexedBits - length)), half = (end - start) / 2;
    if (inverted < 128) {
      std::fill_n(table + start, half, as_positive(symbol, length));
      std::fill_n(table + start + half, half, symbol);
    } else {  // the index has no room for the sign
      std::fill(table + start, table + end, Symbol());
    }
    end = start;
  });
  std::fill(table, table + end, Symbol());
  return true;
}

Symbol HuffmanTables::search(int slot, uint64_t bits) const {
  const uint8_t* const counts = slots_[slot].definition;
  const uint8_t* meanings = counts + 16;
  for (int length = 1, first_code = 0; length <= 16; ++length, first_code <<= 1) {
    const int code = static_cast<int>(bits >> (64 - length)), count = counts[length - 1];
    if (code - first_code < count) {
      const Symbol symbol = describe(slot, code, length, meanings[code - first_code]);
      return bits << length >> 63 ? as_positive(symbol, length) : symbol;
    }
    first_code += count, meanings += count;
  }
  return {};
}

}  // namespace ofpipe
