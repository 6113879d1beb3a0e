// The portable loop, compiled with BMI2 shifts and MOVBE.
#include "jpeg/lanes.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {

int run_lanes(LaneMemory& memory, const uint8_t* scan, LaneCursor* cursors, int active) {
  return run_lanes_inline(memory, scan, cursors, active);
}

}  // namespace ofpipe::avx2
