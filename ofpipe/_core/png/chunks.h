// The chunks of a PNG file.
#pragma once

#include "memory.h"
#include "shared/operation.h"

namespace ofpipe {

struct PngHeader : Size {
  enum ColorType { kGray = 0, kRgb = 2, kPalette = 3, kGrayAlpha = 4, kRgbAlpha = 6 };

  int depth = 0, color_type = 0, samples = 0;  // the last in a pixel, with alpha
  Bytes palette;
  bool has_transparent_colors = false;
  bool has_orientation = false;  // or a chunk that may hold one
  Bytes data_chunks;             // from the length of the first IDAT to the checksum of the last
  size_t stream_size = 0;        // of their bodies

  bool has_alpha() const { return color_type & kGrayAlpha; }
  size_t bytes_of(int pixels) const {
    return ceil_div<size_t>(size_t(pixels) * samples * depth, 8);
  }
  size_t inflated_size(int rows) const { return (1 + bytes_of(width)) * rows; }
};

inline bool is_png(Bytes file) {
  return file.size >= 8 && std::memcmp(file.data, "\x89PNG\r\n\x1a\n", 8) == 0;
}

// True for a file whose chunks are all there and in order, and that is neither interlaced nor
// animated. Everything else is left to Pillow, and so is every file while libdeflate is missing.
bool parse_png(Bytes file, PngHeader& header);

// The bodies of its IDAT chunks, end to end.
Bytes stream_of(const PngHeader& header, Scratch& memory);

}  // namespace ofpipe
