#include "pixels/packed.h"

namespace ofpipe {

const uint8_t* RowsInMemory::row(int y) {
  const size_t start = y * row_size_;
  if (start + row_size_ + Scratch::kMargin <= pixels_.size) return pixels_.data + start;
  return static_cast<uint8_t*>(
      std::memcpy(copy_.reserve(row_size_), pixels_.data + start, row_size_));
}

void widen_samples(const uint8_t* row, int depth, int first, int count, uint8_t* out) {
  if (depth == 8) return void(std::memcpy(out, row + first, count));
  for (unsigned bit = first * depth; count > 0; --count, bit += depth) {
    *out++ = static_cast<uint8_t>(row[bit / 8] << bit % 8) >> (8 - depth);
  }
}

void unpack(const Kernels& kernels, const Packing& packing, const uint8_t* row, int first,
            int count, uint8_t* const* planes) {
  const int pixel_size = packing.samples * packing.depth / 8;
  if (pixel_size > 1) {
    return kernels.deinterleave(row + first * pixel_size, pixel_size, packing.depth / 8, count,
                                packing.components, planes);
  }
  widen_samples(row, packing.depth, first, count, planes[0]);
  if (!packing.table) return;
  for (int c = packing.components; c-- > 0;) {
    if (c > 0) std::memcpy(planes[c], planes[0], count);
    kernels.look_up(packing.table[c], count, planes[c]);
  }
}

}  // namespace ofpipe
