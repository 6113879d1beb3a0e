// A baseline scan as a state machine, whose steps need no branch on the data.
#pragma once

#include "jpeg/huffman.h"

namespace ofpipe {

// A state is kRow times a block's place in the cycle of tables, plus the next coefficient's number.
// A step adds to that number, and the state that it reaches tells whether the block has ended.
class WalkSteps {
 public:
  static constexpr int kBits = 11;  // that choose a step
  static constexpr int kRow = 256, kEndsBlock = 128;

  // One DC symbol, or as many AC symbols as those bits tell.
  struct Step {
    uint8_t bits;  // 0 if not even one symbol fits
    uint8_t advance;
  };

  void assign(const Header& header, const HuffmanTables& tables);

  // The blocks after which the same tables come again.
  int cycle() const { return cycle_; }

  Step step(size_t state, uint64_t bits) const {
    return steps_[table_[state] + (bits >> (64 - kBits))];
  }
  uint32_t after(size_t state, Step step) const { return base_[state] + step.advance; }
  uint32_t starts_block(size_t state) const { return starts_block_[state]; }

  // For where `step` has no bits. It has none either if the scan is invalid here.
  Step search(size_t state, uint64_t bits) const;
  uint32_t next_block(size_t state) const { return (base_[state] / kRow + 1) % cycle_ * kRow; }

 private:
  static constexpr int kSize = 1 << kBits, kStates = kMaxBlocksPerMcu * kRow;
  // Several symbols together advance by at most this much, so they are safe until that far from the
  // block's end.
  static constexpr int kMostAdvance = 16;
  // A table for each slot, one of several symbols for each AC slot, and one with no steps.
  static constexpr int kSeveral = kHuffmanSlots / 2, kNoSteps = kHuffmanSlots + kSeveral;

  void build_steps(int slot);
  void build_states(const Header& header);

  const HuffmanTables* tables_ = nullptr;
  int cycle_ = 0;
  uint64_t revisions_[kHuffmanSlots] = {};
  uint32_t table_[kStates], base_[kStates], starts_block_[kStates];
  Step steps_[(kNoSteps + 1) * kSize] = {};
};

}  // namespace ofpipe
