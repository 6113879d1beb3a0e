// Goes through one scan of any kind, a row of the frame's MCUs at a time.
#pragma once

#include "jpeg/block_reader.h"
#include "jpeg/scan_list.h"
#include "status.h"

namespace ofpipe {

// What the scans have given so far of one row of MCUs. Columns count a component's blocks.
struct McuRow {
  struct Blocks {
    uint64_t* seen;  // for all columns; see block_reader.h
    int16_t* kept;   // 64 values for each column from `first_kept` to `end_kept`
    int columns, first_kept, end_kept;

    int16_t* at(int column, int row) const {
      return kept + ptrdiff_t{64} * (row * (end_kept - first_kept) + column - first_kept);
    }
  };

  Blocks components[kMostComponents];
  int first_kept, end_kept;  // in MCUs
};

class ScanReader {
 public:
  // `codes` has room for code_count(scan) tables.
  ScanReader(const ScanList& list, const ListedScan& scan, ScanCode* codes);

  static int code_count(const ListedScan& scan);

  // Adds the next row's bits to `blocks`. False if the scan ends before that row does.
  bool read(int row, const McuRow& blocks);

  // Whether anything so far breaks the standard in a way that garbles pixels.
  bool is_invalid() const { return is_invalid_ || in_.is_invalid(); }

 private:
  bool read_line(const McuRow& blocks, int line, int length, int first_kept, int end_kept);
  bool restart();

  // These take the scan's own MCUs, which are single blocks if it has one component.
  template <bool kKeeps>
  bool read_mcus(const McuRow& blocks, int line, int start, int end);
  template <bool kKeeps, ScanKind kKind>
  bool read_with_dc(const McuRow& blocks, int line, int start, int end);
  template <bool kKeeps, ScanKind kKind>
  bool read_ac(const McuRow& blocks, int line, int start, int end);

  const ScanList* list_;
  const ListedScan* scan_;
  const ScanCode *dc_codes_[kMostComponents] = {}, *ac_codes_[kMostComponents] = {};
  BlockReader in_;
  size_t next_restart_, end_;  // the end of the present interval
  int mcus_to_restart_;
  int16_t predictors_[kMostComponents] = {};
  bool is_invalid_ = false;
};

}  // namespace ofpipe
