#include "jpeg/huffman.h"

#include <algorithm>

namespace ofpipe {
namespace {

bool is_dc(int slot) { return slot < kHuffmanSlots / 2; }

// All but the value. A DC symbol is below 16, so it reads as a run of none.
Symbol describe(int slot, int code_length, int symbol) {
  const int run = symbol >> 4, value_bits = symbol & 15;
  const bool ends_block = !is_dc(slot) && value_bits == 0 && run != 15;
  return {code_length + value_bits, ends_block ? 1 : run + 1, ends_block ? 63 : 0, 0};
}

}  // namespace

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
  Slot& table = slots_[slot];
  table.definition_size = 0;
  ++table.revision;
  std::memcpy(table.definition, definition.data, definition.size);
  std::memset(lookup_.bits + slot * kLookupSize, 0, kLookupSize);
  int code = 0, number = 0;
  for (int length = 1; length <= 16; ++length, code <<= 1) {
    const int count = table.definition[length - 1];
    // The code of all ones is reserved.
    if (code + count >= 1 << length || number + count > 256) return false;
    table.symbol_offset[length] = number - code;
    for (int i = 0; i < count; ++i) {
      const int symbol = table.definition[16 + number++];
      if (is_dc(slot) && symbol > 15) return false;
      enter(slot, code++, length, symbol);
    }
    table.code_end[length] = code;
  }
  table.definition_size = definition.size;
  return true;
}

void HuffmanTables::enter(int slot, int code, int length, int symbol) {
  if (length >= kLookupBits) return;
  const Symbol meaning = describe(slot, length, symbol);
  const int value_bits = meaning.bits - length;
  const int count = 1 << (kLookupBits - length), first = slot * kLookupSize + code * count;
  std::memset(lookup_.bits + first, meaning.bits, count);
  std::memset(lookup_.advance + first, meaning.advance, count);
  std::memset(lookup_.fill + first, meaning.fill, count);
  std::memset(lookup_.code_bits + first, length, count);
  const int positive = -(code << value_bits), negative = positive - ((1 << value_bits) - 1);
  std::fill_n(lookup_.bias + first, count / 2, static_cast<uint16_t>(negative));
  std::fill_n(lookup_.bias + first + count / 2, count / 2, static_cast<uint16_t>(positive));
}

Symbol HuffmanTables::decode_long(int slot, uint64_t bits) const {
  const Slot& table = slots_[slot];
  const int top = static_cast<int>(bits >> 48);
  int length = kLookupBits;  // counted without branches: the length is as good as random
  for (int tried = kLookupBits; tried <= 16; ++tried) {
    length += top >> (16 - tried) >= table.code_end[tried];
  }
  if (length > 16) return {};
  const int number = (top >> (16 - length)) + table.symbol_offset[length];
  Symbol symbol = describe(slot, length, table.definition[16 + number]);
  const int mask = (1 << (symbol.bits - length)) - 1;
  const int raw = static_cast<int>(bits >> (64 - symbol.bits)) & mask;
  symbol.value = static_cast<int16_t>(2 * raw > mask ? raw : raw - mask);
  return symbol;
}

}  // namespace ofpipe
