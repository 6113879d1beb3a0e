// Sixteen stretches of one scan, Huffman-decoded side by side.
//
// One stream is a chain of dependent look-ups that leaves the processor mostly idle. Seek points
// make stretches independent, so each gets a lane of a vector. A lane only appends what it finds to
// a list; putting coefficients in their places is a pass of its own, because a store whose address
// is not known yet holds up the other lanes' loads.
#pragma once

#include "jpeg/huffman.h"

namespace ofpipe {

constexpr int kLanes = 16;

// A lane decodes a *piece* of whole MCUs at a time. Positions count its coefficients in scan order.
constexpr int kPieceBlocks = 64;
constexpr int kPiecePositions = 64 * kPieceBlocks;
static_assert(kPieceBlocks >= kMaxBlocksPerMcu);

// What a piece's symbols say. The end of a block is a zero in its last position.
struct CoefficientList {
  // Kernels work in whole vectors. The spare length also keeps lists from sharing the cache's sets.
  static constexpr int kCapacity = kPiecePositions + 96;

  alignas(64) uint16_t positions[kCapacity];
  int16_t values[kCapacity];
};

// Which table comes next, by the place in its MCU of the last symbol's block. A block's number
// times `turn` wraps at 16 bits once per MCU, so the top four of those bits tell that place.
struct TableChoice {
  static constexpr int kUnit = 256;  // tables start at a multiple of this many entries
  static_assert(kTableSize % kUnit == 0);

  uint16_t turn;
  uint8_t within_block[16], after_block[16];  // in units

  int place_of(int block) const { return static_cast<uint16_t>(block * turn) >> 12; }
};

struct Lanes {
  // The same for all.
  const uint8_t* scan;
  uint32_t bit_count;  // a lane that passes it reads nonsense, but within the scan's padding
  const Symbol* tables;
  TableChoice choice;

  alignas(32) uint32_t bits[2][kLanes / 2];  // how far the even and the odd lanes have read
  alignas(32) int16_t last[kLanes];          // the position of the last symbol; -1 before the first
  alignas(32) int16_t end[kLanes];           // a lane stands still once `last` is here
  alignas(32) uint16_t count[kLanes];        // of the list; each symbol moves `last` on
  CoefficientList lists[kLanes];

  uint32_t& bit(int lane) { return bits[lane & 1][lane >> 1]; }

  int table_start(int lane) const {
    const uint8_t* const units = (last[lane] & 63) == 63 ? choice.after_block : choice.within_block;
    return TableChoice::kUnit * units[choice.place_of(last[lane] >> 6)];
  }

  void take(int lane, Symbol symbol, uint64_t next_bits) {
    const int reached = last[lane] + symbol.advance, block_end = (last[lane] + 1) | 63;
    const int position = reached < block_end ? reached : block_end, number = count[lane]++;
    bit(lane) += symbol.bits;
    last[lane] = static_cast<int16_t>(position);
    lists[lane].positions[number] = static_cast<uint16_t>(position);
    lists[lane].values[number] = symbol.value(next_bits);
  }
};

}  // namespace ofpipe
