#include "kernels/levels.h"

void ofpipe::portable::resize_strip(const Filter& filter, const RowStrip& strip) {
  for (int c = 0; c < strip.planes; ++c) {
    for (int y = 0; y < strip.rows; ++y) resize_row(filter, &strip.in[c][y], 1, &strip.out[c][y]);
  }
}
