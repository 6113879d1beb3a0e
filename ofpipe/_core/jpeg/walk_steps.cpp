#include "jpeg/walk_steps.h"

#include <algorithm>

namespace ofpipe {
namespace {

WalkSteps::Step step_of(Symbol symbol) {
  const int advance = symbol.advance == Symbol::kEndsBlock ? WalkSteps::kEndsBlock : symbol.advance;
  return {symbol.bits, static_cast<uint8_t>(advance)};
}

}  // namespace

void WalkSteps::assign(const Header& header, const HuffmanTables& tables) {
  tables_ = &tables;
  for (int c = 0; c < header.component_count; ++c) {
    for (const int slot : {header.components[c].dc_slot, header.components[c].ac_slot}) {
      if (revisions_[slot] != tables.revision(slot)) build_steps(slot);
      revisions_[slot] = tables.revision(slot);
    }
  }
  build_states(header);
}

void WalkSteps::build_steps(int slot) {
  struct Code {
    int bits, length;  // the code must fit into a table's index, where the value bits need not
    Step step;
  };
  Code codes[256];
  Code* end = codes;
  tables_->for_each_code(slot, [&](int code, int length, Symbol symbol) {
    if (length <= kBits) *end++ = {code, length, step_of(symbol)};
  });
  const auto build_single = [&](int bits, Step* table) {
    Step* next = table;
    for (const Code* code = codes; code < end && code->length <= bits; ++code) {
      next = std::fill_n(next, 1 << (bits - code->length), code->step);
    }
    std::fill(next, table + (1 << bits), Step{});
  };
  build_single(kBits, steps_ + slot * kSize);
  if (is_dc(slot)) return;

  // A step is its first symbol, then the step of the bits that are left. So those of fewer bits
  // come first, each table at the index of its own size. A symbol with a value leaves at most kBits
  // - 2.
  Step shorter[kSize / 2];
  const auto build_several = [&](int bits, Step* table) {
    build_single(bits, table);
    for (const Code* code = codes; code < end && code->length < bits; ++code) {
      const Step first = code->step;
      if (first.bits >= bits || first.advance >= kMostAdvance) continue;
      const int size = 1 << (bits - first.bits), spare = bits - code->length;
      Step* const own = table + (code->bits << spare);
      for (int i = 0; i < size; ++i) {
        const Step rest = shorter[size + i];
        const uint8_t joins =
            first.advance + (rest.advance & (kEndsBlock - 1)) <= kMostAdvance ? 0xFF : 0;
        own[i].bits += rest.bits & joins, own[i].advance += rest.advance & joins;
      }
      for (int done = size; done < 1 << spare; done *= 2) std::copy_n(own, done, own + done);
    }
  };
  for (int bits = 1; bits <= kBits - 2; ++bits) build_several(bits, shorter + (1 << bits));
  build_several(kBits, steps_ + (slot + kSeveral) * kSize);
}

void WalkSteps::build_states(const Header& header) {
  const auto component = [&](int block) -> const Component& {
    return header.components[header.blocks[block].component];
  };
  // Where all blocks have the same tables, nothing in the scan tells their place in the MCU.
  cycle_ = 1;
  for (int block = 1; block < header.blocks_per_mcu; ++block) {
    if (component(block).dc_slot != component(0).dc_slot ||
        component(block).ac_slot != component(0).ac_slot) {
      cycle_ = header.blocks_per_mcu;
    }
  }
  for (int block = 0; block < cycle_; ++block) {
    const auto set = [&](int first, int end, int table, int base, bool counts_on) {
      for (int i = first, state = block * kRow + first; i < end; ++i, ++state) {
        table_[state] = table * kSize, base_[state] = base + (counts_on ? i : 0);
        starts_block_[state] = table < kHuffmanSlots / 2;
      }
    };
    const int own = block * kRow, next = (block + 1) % cycle_, slot = component(block).ac_slot;
    set(0, 1, component(block).dc_slot, own, true);
    set(1, 64 - kMostAdvance, slot + kSeveral, own, true);
    set(64 - kMostAdvance, 64, slot, own, true);
    set(64, 65, component(next).dc_slot, next * kRow, false);
    set(65, 64 + kMostAdvance, kNoSteps, own, false);  // a run of zeros has left the block
    set(kEndsBlock, kEndsBlock + 64, component(next).dc_slot, next * kRow, false);
  }
}

WalkSteps::Step WalkSteps::search(size_t state, uint64_t bits) const {
  const int table = table_[state] / kSize;
  if (table == kNoSteps) return {};
  const Symbol symbol = tables_->decode(table < kHuffmanSlots ? table : table - kSeveral, bits);
  return symbol.bits == Symbol::kUnknown ? Step{} : step_of(symbol);
}

}  // namespace ofpipe
