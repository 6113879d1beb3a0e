// Which stretches of a scan a window needs, and their bytes alone.
#pragma once

#include <vector>

#include "cuda/device/jobs.h"
#include "jpeg/scan_bits.h"

namespace ofpipe::cuda {

// The start of the file's scan, with room for usual stuffing, that should hold all of `mcus`.
Bytes likely_enough_of_scan(const Header& header, Bytes seek_points, Rect mcus);

class StretchList {
 public:
  // False if the points do not fit the scan, or lie so far apart that a thread would take too long.
  bool assign(const Header& header, const ScanBits& scan, Bytes seek_points, Rect mcus);

  // Their positions count within what `copy_bytes` gives.
  const std::vector<Stretch>& stretches() const { return stretches_; }
  size_t byte_count() const { return byte_count_; }
  void copy_bytes(const ScanBits& scan, uint8_t* out) const;

 private:
  struct Run {
    size_t start, end;
  };

  std::vector<Stretch> stretches_;
  std::vector<Run> runs_;
  size_t byte_count_ = 0;
};

}  // namespace ofpipe::cuda
