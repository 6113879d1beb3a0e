// Operations that only move whole pixels: padding, cropping and flipping.
#pragma once

#include "augment/tile.h"

namespace ofpipe {

enum class Padding { kConstant, kEdge, kReflect, kSymmetric };  // as in numpy.pad

// A rectangle that may reach past the image.
struct Frame {
  int left, top;
  Size size;
  Padding padding;
};

void reframe_plane(const uint8_t* in, Size size, const Frame& frame, uint8_t fill, uint8_t* out);

// `fill` has red in its lowest byte.
void reframe(Tile in, const Frame& frame, uint32_t fill, Tile out);

void flip(Tile in, bool vertically, Tile out);

}  // namespace ofpipe
