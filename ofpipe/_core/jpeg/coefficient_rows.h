// The coefficients of a JPEG with any number of scans, a row of MCUs at a time.
//
// All scans move down the image together, each from its own place in the file. So one row is all
// that is held, where a decoder that takes scan after scan holds the whole image.
#pragma once

#include "jpeg/scan_reader.h"

namespace ofpipe {

class CoefficientRows {
 public:
  // From the top, and with room for the values of the MCUs from column `first` to `end`.
  void start(const ScanList& list, int first, int end);

  // Reads the next row into blocks(). False if a scan ends before it.
  bool read() { return advance(kept_); }

  // Goes on to that row, and keeps no values.
  bool skip_to(int row);

  int next_row() const { return next_row_; }
  const McuRow::Blocks& blocks(int component) const { return kept_.components[component]; }

  // Whether a scan has broken the standard so far. libjpeg would give garbled pixels.
  bool is_invalid() const;

 private:
  bool advance(const McuRow& blocks);

  std::vector<ScanCode> codes_;
  std::vector<ScanReader> readers_;
  std::vector<uint64_t> seen_;
  Scratch values_;
  size_t value_bytes_ = 0;
  McuRow kept_ = {}, passed_ = {};
  int next_row_ = 0;
};

// Tells whether a JPEG's scans hold all their blocks, since libjpeg fills in what is missing.
// Gives kOk, kTruncated, or kUnsupported for a file that it cannot follow.
Status check_scans(const Kernels& kernels, Bytes file, size_t most_scans);

}  // namespace ofpipe
