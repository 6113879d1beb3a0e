// Up to 32 stretches of one scan, Huffman-decoded side by side.
//
// One stream is a chain of dependent look-ups that leaves the processor mostly idle. Seek points
// make stretches independent, so each gets a lane of a vector.
#pragma once

#include "jpeg/huffman.h"
#include "kernels/kernels.h"

namespace ofpipe {

// A lane decodes a *piece* of whole MCUs at a time. Positions count its coefficients in scan order.
constexpr int kPieceBlocks = 96;
constexpr int kLanePositions =
    64 * kPieceBlocks + 32;  // the spare ones spread the lanes over the cache's sets
static_assert(kPieceBlocks >= kMaxBlocksPerMcu);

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

  alignas(64) uint32_t bits[2][kMostLanes / 2];  // how far the even and the odd lanes have read
  alignas(64) int16_t last[kMostLanes];  // the position of the last symbol; -1 before the first
  alignas(64) int16_t end[kMostLanes];   // a lane stands still once `last` is here

  // The blocks of each lane's piece, in natural order. They must start as zeros. Position -1 takes
  // what is of no use.
  alignas(64) int16_t coefficients[kMostLanes * kLanePositions];

  int16_t* blocks(int lane) { return coefficients + 32 + lane * kLanePositions; }
  uint32_t& bit(int lane) { return bits[lane & 1][lane >> 1]; }

  int table_start(int lane) const {
    const uint8_t* const units = (last[lane] & 63) == 63 ? choice.after_block : choice.within_block;
    return TableChoice::kUnit * units[choice.place_of(last[lane] >> 6)];
  }

  void take(int lane, Symbol symbol, uint64_t next_bits) {
    const int reached = last[lane] + symbol.advance, block_end = (last[lane] + 1) | 63;
    const int position = reached < block_end ? reached : block_end;
    bit(lane) += symbol.bits;
    last[lane] = static_cast<int16_t>(position);
    blocks(lane)[(position & ~63) | kNaturalOrder[position & 63]] = symbol.value(next_bits);
  }
};

}  // namespace ofpipe
