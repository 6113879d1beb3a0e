#include <algorithm>

#include "jpeg/lanes.h"
#include "jpeg/scan_bits.h"
#include "kernels/levels.h"

namespace ofpipe::portable {

// Each pass is over all lanes, so that the compiler can vectorize the indexing, and the
// processor can overlap the look-ups.
uint32_t run_lanes(Lanes& lanes, uint32_t busy) {
  constexpr int kLanes = kFewestLanes;
  for (;;) {
    uint64_t next_bits[kLanes];
    int32_t indexed[kLanes], indices[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      next_bits[lane] = peek_bits(lanes.scan, std::min(lanes.bit(lane), lanes.bit_count));
      indexed[lane] = indexed_bits(next_bits[lane]);
    }
    for (int lane = 0; lane < kLanes; ++lane) indices[lane] = table_index(indexed[lane]);
    for (int lane = 0; lane < kLanes; ++lane) indices[lane] += lanes.table_start(lane);
    uint32_t stopped = 0;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) {
      if (!(busy >> lane & 1)) continue;
      const Symbol symbol = lanes.tables[indices[lane]];
      if (symbol.bits != Symbol::kUnknown) lanes.take(lane, symbol, next_bits[lane]);
      if (symbol.bits == Symbol::kUnknown || lanes.last[lane] == lanes.end[lane])
        stopped |= 1u << lane;
    }
    if (stopped) return stopped;
  }
}

}  // namespace ofpipe::portable
