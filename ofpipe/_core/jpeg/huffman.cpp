#include "jpeg/huffman.h"

#include <algorithm>

namespace ofpipe {
namespace {

constexpr int kRun = 8;

// In whole runs, so it may write up to a run before `first`. No code starts in the first 256
// entries, since that of all ones is reserved.
void fill_down(Symbol* first, Symbol* end, Symbol symbol) {
  typedef uint32_t Half __attribute__((vector_size(kRun / 2 * sizeof symbol)));
  const Half half = Half{} + load<uint32_t>(&symbol);
  do {
    end -= kRun;
    std::memcpy(static_cast<void*>(end), &half, sizeof half);
    std::memcpy(static_cast<void*>(end + kRun / 2), &half, sizeof half);
  } while (end > first);
}

}  // namespace

bool is_valid_table(int slot, Bytes definition) {
  for (int length = 1, code = 0; length <= 16; ++length, code <<= 1) {
    code += definition.data[length - 1];
    if (code > all_ones(length)) return false;  // the code of all ones is reserved
  }
  return !is_dc(slot) || std::all_of(definition.data + 16, definition.data + definition.size,
                                     [](uint8_t meaning) { return meaning < 16; });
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
  if (!is_valid_table(slot, definition)) return false;
  std::memcpy(slots_[slot].definition, definition.data, definition.size);
  slots_[slot].definition_size = definition.size;
  ++slots_[slot].revision;
  // Codes rise, so their indices fall, and without a gap.
  Symbol* const table = entries_ + slot * kTableSize;
  int end = kTableSize;
  for_each_code(slot, [&](int code, int length, Symbol symbol) {
    const int start = first_entry(code, length), half = (end - start) / 2;
    if (has_entries(code, length)) {
      fill_down(table + start + half, table + end, symbol);
      fill_down(table + start, table + start + half, as_positive(symbol, length));
    } else {
      fill_down(table + start, table + end, Symbol());
    }
    end = start;
  });
  fill_down(table + kRun, table + end, Symbol());
  fill_down(table, table + kRun, Symbol());
  return true;
}

Symbol HuffmanTables::search(int slot, uint64_t bits) const {
  return find_symbol(is_dc(slot), slots_[slot].definition, bits);
}

}  // namespace ofpipe
