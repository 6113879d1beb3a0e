// Walks a whole scan without decoding pixels: checks it, and notes its seek points.
#pragma once

#include <vector>

#include "jpeg/huffman.h"
#include "jpeg/scan_bits.h"
#include "jpeg/split_walker.h"
#include "status.h"

namespace ofpipe {

class ScanWalker {
 public:
  // Leaves about one point per `bytes_per_point` of the scan in `points`.
  Status walk(const Header& header, const HuffmanTables& tables, const ScanBits& scan,
              size_t bytes_per_point, std::vector<uint64_t>& points);

  // From start to end, which takes any scan and names its fault. `stride` is in MCUs.
  Status walk_in_order(const Header& header, const HuffmanTables& tables, const ScanBits& scan,
                       int stride, std::vector<uint64_t>& points);

 private:
  // As many AC symbols as the next kSkipBits of the scan tell, passed in one step; or one DC
  // symbol, whose value counts.
  struct Skip {
    uint8_t bits;
    uint8_t advance;  // plus kEndsBlock; kUnknown if not even one symbol fits
  };
  static constexpr int kSkipBits = 11;
  static constexpr int kUnknown = 64, kEndsBlock = 128;
  struct SkipTable {
    Skip entries[1 << kSkipBits];
    uint64_t revision;
  };

  const Skip* skips_for(const HuffmanTables& tables, int slot);
  static void build_dc_skips(const HuffmanTables& tables, int slot, SkipTable& table);
  static void build_ac_skips(const HuffmanTables& tables, int slot, SkipTable& table);
  static bool pass_ac(const HuffmanTables& tables, int slot, const Skip* skips, BitReader& reader);

  SplitWalker split_;
  SkipTable skip_tables_[kHuffmanSlots] = {};
};

}  // namespace ofpipe
