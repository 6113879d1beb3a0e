#include "cuda/stretches.h"

#include <algorithm>

#include "jpeg/seek_points.h"

namespace ofpipe::cuda {

// A batch waits for its longest stretch. A usual one has 20 blocks and 2,000 bits.
constexpr int kMostStretchBlocks = 1 << 14;
constexpr size_t kMostStretchBits = 1 << 19;

static SeekPoint point_at(Bytes seek_points, int number) {
  return SeekPoint::unpack(load<uint64_t>(seek_points.data + size_t{8} * number));
}

Bytes likely_enough_of_scan(const Header& header, Bytes seek_points, Rect mcus) {
  const size_t point_count = seek_points.size / 8;
  if (point_count == 0 || point_count > static_cast<size_t>(header.mcu_count())) return header.scan;
  const int stride = seek_stride(header.mcu_count(), static_cast<int>(point_count));
  const int end = (mcus.y + mcus.height - 1) * header.mcus_wide + mcus.x + mcus.width;
  const int next = ceil_div(end, stride);
  if (next >= ceil_div(header.mcu_count(), stride)) return header.scan;
  const size_t bytes = point_at(seek_points, next).bit / 8;
  return {header.scan.data, std::min(bytes + bytes / 64 + 256, header.scan.size)};
}

bool StretchList::assign(const Header& header, const ScanBits& scan, Bytes seek_points, Rect mcus) {
  const size_t point_count = seek_points.size / 8;
  if (point_count == 0 || point_count > static_cast<size_t>(header.mcu_count())) return false;
  if (scan.bit_count() >= SeekPoint::kPositionLimit) return false;
  const int stride = seek_stride(header.mcu_count(), static_cast<int>(point_count));
  if (stride > kMostStretchBlocks / header.blocks_per_mcu) return false;

  stretches_.clear(), runs_.clear(), byte_count_ = 0;
  size_t passed = 0;
  for (int row = mcus.y; row < mcus.y + mcus.height; ++row) {
    const int first = row * header.mcus_wide + mcus.x, end = first + mcus.width;
    for (int number = first / stride; number * stride < end; ++number) {
      const int mcu = number * stride, end_mcu = std::min(mcu + stride, end);
      if (!stretches_.empty() && stretches_.back().mcu == mcu) {  // it goes on from the row above
        stretches_.back().end_mcu = end_mcu;
        continue;
      }
      const SeekPoint start = point_at(seek_points, number);
      const size_t end_bit = mcu + stride < header.mcu_count()
                                 ? point_at(seek_points, number + 1).bit
                                 : scan.bit_count();
      if (start.bit < passed || end_bit <= start.bit || end_bit > scan.bit_count()) return false;
      if (end_bit - start.bit > kMostStretchBits) return false;
      passed = end_bit;

      if (runs_.empty() || start.bit / 8 > runs_.back().end)
        runs_.push_back({start.bit / 8, start.bit / 8});
      Run& run = runs_.back();
      const size_t left_out = 8 * (run.end - byte_count_), end_byte = ceil_div<size_t>(end_bit, 8);
      byte_count_ += end_byte - run.end, run.end = end_byte;
      stretches_.push_back({static_cast<uint32_t>(start.bit - left_out),
                            static_cast<uint32_t>(end_bit - left_out),
                            mcu,
                            end_mcu,
                            {start.dc[0], start.dc[1], start.dc[2]}});
    }
  }
  return true;
}

void StretchList::copy_bytes(const ScanBits& scan, uint8_t* out) const {
  for (const Run& run : runs_) out = std::copy(scan.data() + run.start, scan.data() + run.end, out);
}

}  // namespace ofpipe::cuda
