#include "augment/frames.h"

#include <algorithm>
#include <vector>

#include "pixels/orientation.h"

namespace ofpipe {
namespace {

void reframe_plane(const uint8_t* in, Size size, const Frame& frame, uint8_t fill, uint8_t* out) {
  const int width = frame.size.width;
  const int begin = std::clamp(-frame.left, 0, width);
  const int end = std::clamp(size.width - frame.left, begin, width);
  struct Copy {
    int to, from;
  };
  thread_local std::vector<Copy> kept;
  std::vector<Copy>& sides = kept;
  sides.clear();
  if (frame.padding == Padding::kConstant) {
    std::memset(out, fill, frame.size.area());
  } else {
    for (int x = begin ? 0 : end; x < width; x = x + 1 == begin ? end : x + 1) {
      sides.push_back({x, source_of(frame.left + x, size.width, frame.padding)});
    }
  }
  for (int y = 0; y < frame.size.height; ++y, out += width) {
    const int source = source_of(frame.top + y, size.height, frame.padding);
    if (source < 0) continue;
    const uint8_t* const row = in + static_cast<size_t>(source) * size.width;
    if (begin < end) std::memcpy(out + begin, row + frame.left + begin, end - begin);
    for (const Copy copy : sides) out[copy.to] = row[copy.from];
  }
}

}  // namespace

void reframe(Tile in, const Frame& frame, uint32_t fill, Tile out) {
  for (int c = 0; c < 3; ++c) {
    reframe_plane(in.plane(c), in, frame, static_cast<uint8_t>(fill >> 8 * c), out.plane(c));
  }
}

void flip(Tile in, bool vertically, Tile out) {
  for (int c = 0; c < 3; ++c) {
    for (int y = 0; y < in.height; ++y) {
      vertically ? void(std::memcpy(out.row(c, y), in.row(c, in.height - 1 - y), in.width))
                 : reverse(in.row(c, y), in.width, out.row(c, y));
    }
  }
}

}  // namespace ofpipe
