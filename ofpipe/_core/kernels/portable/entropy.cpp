#include "jpeg/lanes.h"
#include "kernels/levels.h"

namespace ofpipe::portable {

int run_lanes(LaneMemory& memory, const uint8_t* scan, LaneCursor* cursors, int active) {
  return run_lanes_inline(memory, scan, cursors, active);
}

}  // namespace ofpipe::portable
