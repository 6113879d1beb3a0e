// Operations that only move whole pixels: padding, cropping and flipping.
#pragma once

#include "augment/tile.h"
#include "shared/frames.h"

namespace ofpipe {

// `fill` has red in its lowest byte.
void reframe(Tile in, const Frame& frame, uint32_t fill, Tile out);

void flip(Tile in, bool vertically, Tile out);

}  // namespace ofpipe
