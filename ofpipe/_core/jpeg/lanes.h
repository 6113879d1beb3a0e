// The hot loop: several rows of MCUs decoded side by side.
//
// One stream is a chain of dependent look-ups that leaves the processor mostly idle. Seek points
// make rows independent, so each gets a lane, and no branch in the loop depends on the data.
#pragma once

#include "jpeg/huffman.h"
#include "jpeg/scan_bits.h"

namespace ofpipe {

constexpr int kLanes = 4;

// A lane decodes a *piece* of whole MCUs at a time, placed so that it ends at kPieceEnd.
constexpr int kPieceBlocks = 24;
constexpr int kPieceEnd = 64 * kPieceBlocks;
constexpr int kPiecePositions = kPieceEnd + 64;  // a corrupt run may pass the end
static_assert(kPieceBlocks <= kMaxUncheckedBlocks && kPieceBlocks >= kMaxBlocksPerMcu);

// All that the loop touches, in one struct so that one register addresses it.
struct LaneMemory {
  alignas(64) int16_t coefficients[kLanes][kPiecePositions];
  // By position in scan order: the table of the symbol that starts there, as its first entry.
  // From kPieceEnd on that is the stop table, so the loop needs no test for the end.
  uint16_t table_at[kPiecePositions + 1];
  uint16_t natural_position[kPiecePositions];
  SymbolLookup lookup;
};

struct LaneCursor {
  size_t bit;
  ptrdiff_t last;  // the position of the last coefficient decoded
};

// Decodes one symbol from the top of `bits` and shifts it out. False if its table has no entry.
template <int kLane>
[[gnu::always_inline]] inline bool step_lane(LaneMemory& memory, LaneCursor& at, uint64_t& bits) {
  const size_t entry = memory.table_at[at.last + 1] + (bits >> (64 - kLookupBits));
  const size_t length = memory.lookup.bits[entry];
  if (__builtin_expect(length == 0, 0)) return false;
  at.last = (at.last + memory.lookup.advance[entry]) | memory.lookup.fill[entry];
  at.bit += length;
  memory.coefficients[kLane][memory.natural_position[at.last]] =
      static_cast<int16_t>((bits >> (-length & 63)) + memory.lookup.bias[entry]);
  bits <<= length;
  return true;
}

// An entry of the look-up takes at most kLookupBits + 14 bits, so one peek serves two.
template <int kLane>
[[gnu::always_inline]] inline bool step_lane_twice(LaneMemory& memory, const uint8_t* scan,
                                                   LaneCursor& at) {
  uint64_t bits = peek_bits(scan, at.bit);
  return step_lane<kLane>(memory, at, bits) && step_lane<kLane>(memory, at, bits);
}

template <int kActive>
[[gnu::always_inline]] inline int run_first_lanes(LaneMemory& memory, const uint8_t* scan,
                                                  LaneCursor* cursors) {
  LaneCursor a = cursors[0], b = cursors[1], c = cursors[2], d = cursors[3];
  int stopped;
  for (;;) {
    if (stopped = 0; !step_lane_twice<0>(memory, scan, a)) break;
    if (stopped = 1; kActive > 1 && !step_lane_twice<1>(memory, scan, b)) break;
    if (stopped = 2; kActive > 2 && !step_lane_twice<2>(memory, scan, c)) break;
    if (stopped = 3; kActive > 3 && !step_lane_twice<3>(memory, scan, d)) break;
  }
  cursors[0] = a, cursors[1] = b, cursors[2] = c, cursors[3] = d;
  return stopped;
}

// Runs the first `active` lanes until one meets a long code or the end of its piece, and returns
// that lane. Each kernel level compiles this for its own instructions.
[[gnu::always_inline]] inline int run_lanes_inline(LaneMemory& memory, const uint8_t* scan,
                                                   LaneCursor* cursors, int active) {
  if (active == 4) return run_first_lanes<4>(memory, scan, cursors);
  if (active == 3) return run_first_lanes<3>(memory, scan, cursors);
  if (active == 2) return run_first_lanes<2>(memory, scan, cursors);
  return run_first_lanes<1>(memory, scan, cursors);
}

}  // namespace ofpipe
