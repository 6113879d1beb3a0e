// Picks rows and columns of an 8-bit image, and replaces each sample by its entry in a table.
#pragma once

#include "kernels/kernels.h"

namespace ofpipe {

struct Selection {
  const int32_t *rows, *columns;  // all inside the image
  int height, width;
};

// `tables` has 256 values of `value_size` bytes (2 or 4) for each of the 1 or 3 channels.
void look_up(const PixelGrid& image, const Selection& selection, const void* tables,
             size_t value_size, bool channels_last, void* out);

}  // namespace ofpipe
