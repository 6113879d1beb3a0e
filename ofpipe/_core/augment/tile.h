// A whole image between resizing and normalizing, small enough to stay in a core's cache.
#pragma once

#include "augment/operation.h"

namespace ofpipe {

// Planes of red, green and blue with no gaps, in Scratch.
struct Tile : Size {
  uint8_t* samples;

  uint8_t* plane(int channel) const { return samples + channel * area(); }
  uint8_t* row(int channel, int y) const { return plane(channel) + static_cast<size_t>(y) * width; }
};

}  // namespace ofpipe
