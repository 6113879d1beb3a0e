#include "pixels/resizer.h"

#include <algorithm>
#include <array>

namespace ofpipe {
namespace {

std::array<uint8_t*, 3> planes_of(uint8_t* row, int planes, int plane_size) {
  std::array<uint8_t*, 3> pointers = {};
  for (int c = 0; c < planes; ++c) pointers[c] = row + c * plane_size;
  return pointers;
}

}  // namespace

void Resizer::run(const Kernels& kernels, const Filter& horizontal, const Filter& vertical,
                  bool height_first, int planes, WindowRows& rows, ImageWriter& writer) {
  // A ring of the rows that the vertical filter reads, each with its planes side by side. Then
  // their blend, and that narrowed.
  const int source_width = horizontal.end - horizontal.begin;
  const int narrow_size = round_up(horizontal.outputs, Filter::kGroup);
  const int plane_size = height_first ? round_up(source_width, kWidestVector) : narrow_size;
  const size_t pitch = round_up(planes * plane_size, 64) | 64;
  const size_t ring_rows = vertical.max_taps;
  uint8_t* const ring = memory_.reserve((ring_rows + 1) * pitch + planes * narrow_size);
  const auto blended = planes_of(ring + ring_rows * pitch, planes, plane_size);
  const auto narrowed = planes_of(blended[0] + pitch, planes, narrow_size);
  taps_.resize(vertical.max_taps + 1);

  const bool writes_blends = !height_first && writer.takes_blends();
  uint8_t* slot = ring;  // for the next source row
  for (int y = 0, next = 0; y < vertical.outputs; ++y) {
    const int first = vertical.first[y], taps = vertical.taps[y];
    for (next = std::max(next, first); next < first + taps; ++next) {
      const auto target = planes_of(slot, planes, plane_size);
      slot = slot + pitch == blended[0] ? ring : slot + pitch;
      if (height_first) {
        rows.write_row(next, target.data());
      } else {
        kernels.resize_row(horizontal, rows.row(next), planes, target.data());
      }
    }
    const ptrdiff_t back = (next - first) * pitch;
    taps_[0] = slot - ring < back ? slot + (blended[0] - ring - back) : slot - back;
    for (int t = 0; t < taps; ++t) {
      taps_[t + 1] = taps_[t] + pitch == blended[0] ? ring : taps_[t] + pitch;
    }
    const RowBlend blend = {taps_.data(),
                            vertical.weights + static_cast<size_t>(y) * vertical.row_size, taps};
    if (writes_blends) {
      writer.write_blend(y, blend, plane_size);
      continue;
    }
    kernels.blend_rows(blend, planes * plane_size, blended[0]);
    if (height_first) kernels.resize_row(horizontal, blended.data(), planes, narrowed.data());
    writer.write_row(y, height_first ? narrowed.data() : blended.data());
  }
}

}  // namespace ofpipe
