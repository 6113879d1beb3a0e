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
  const bool in_strips = horizontal.column_weights;
  if (in_strips) strip_.start(kernels, horizontal, planes);
  const int rows_at_once = in_strips ? RowStrip::kMostRows : 1;

  // A ring of the rows that the vertical filter reads, each with its planes side by side. Then
  // their blend, and the blends that have been narrowed.
  const int source_width = horizontal.end - horizontal.begin;
  const int narrow_size = round_up(horizontal.outputs, Filter::kGroup);
  const int plane_size = height_first ? round_up(source_width, kWidestVector) : narrow_size;
  const size_t pitch = round_up(planes * plane_size, 64) | 64;
  const int ring_rows = vertical.max_taps + (height_first ? 0 : rows_at_once - 1);
  const size_t narrowed_size = height_first ? size_t{1} * rows_at_once * planes * narrow_size : 0;
  uint8_t* const memory = memory_.reserve((ring_rows + 1) * pitch + narrowed_size);
  ring_.resize(2 * ring_rows);
  for (int i = 0; i < ring_rows; ++i) ring_[i] = ring_[ring_rows + i] = memory + i * pitch;
  const auto blended = planes_of(memory + ring_rows * pitch, planes, plane_size);
  const auto narrowed = [&](size_t i) {
    return planes_of(blended[0] + pitch + i * planes * narrow_size, planes, narrow_size);
  };

  int next = 0, slot = 0;  // the next source row, and its place in the ring
  const auto take_row = [&] {
    const auto target = planes_of(ring_[slot], planes, plane_size);
    if (height_first) {
      rows.write_row(next, target.data());
    } else if (!in_strips) {
      kernels.resize_row(horizontal, rows.row(next), planes, target.data());
    } else if (rows.has_all_rows()) {
      strip_.add(rows.row(next), target.data());
    } else {
      const auto room = strip_.room();
      rows.write_row(next, room.data());
      strip_.add(room.data(), target.data());
    }
    ++next, slot = slot + 1 == ring_rows ? 0 : slot + 1;
  };

  const bool writes_blends = !height_first && writer.takes_blends();
  for (int y = 0; y < vertical.outputs; ++y) {
    const int first = vertical.first[y], taps = vertical.taps[y];
    next = std::max(next, first);
    while (next < first + taps) {
      take_row();
      if (height_first || !in_strips) continue;
      while (!strip_.is_full() && next < vertical.end - vertical.begin) take_row();
      strip_.flush();
    }
    const int start = slot - (next - first);
    const RowBlend blend = {&ring_[start < 0 ? start + ring_rows : start],
                            vertical.weights + static_cast<size_t>(y) * vertical.row_size, taps};
    if (writes_blends) {
      writer.write_blend(y, blend, plane_size);
    } else if (height_first && in_strips) {
      const auto room = strip_.room();
      kernels.blend_rows(blend, planes * plane_size, room[0]);
      strip_.add(room.data(), narrowed(strip_.rows()).data());
      if (!strip_.is_full() && y + 1 < vertical.outputs) continue;
      const int count = strip_.rows();
      strip_.flush();
      for (int i = 0; i < count; ++i) writer.write_row(y + 1 - count + i, narrowed(i).data());
    } else {
      kernels.blend_rows(blend, planes * plane_size, blended[0]);
      if (height_first) kernels.resize_row(horizontal, blended.data(), planes, narrowed(0).data());
      writer.write_row(y, height_first ? narrowed(0).data() : blended.data());
    }
  }
}

}  // namespace ofpipe
