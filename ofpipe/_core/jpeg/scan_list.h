// The frame and all scans of a Huffman-coded JPEG of any kind, with the scans' bits.
#pragma once

#include <vector>

#include "jpeg/scan_bits.h"

namespace ofpipe {

constexpr int kMostComponents = 4;

struct JpegFrame {
  struct Sampling {
    int id;
    int across, down;  // blocks in an MCU
    int wide, high;    // blocks that cover the image; whole MCUs can take more
  };

  int component_count = 0;
  Sampling components[kMostComponents] = {};
  int mcus_wide = 0, mcus_high = 0;
  bool is_progressive = false;
};

enum class ScanKind { kSequential, kFirstDc, kRefiningDc, kFirstAc, kRefiningAc };

struct ListedScan {
  struct Member {
    int component;
    Bytes dc, ac;  // Huffman tables, if the scan uses them
  };

  ScanKind kind;
  int member_count;
  Member members[kMostComponents];
  int first, last;  // the band of coefficients, in zigzag order
  int shift;        // how many of their low bits are left to later scans
  int restart_interval;
  size_t start, end;                  // in ScanBits
  size_t first_restart, end_restart;  // among its restarts
};

class ScanList {
 public:
  // False for a file that it cannot follow, or that has more scans.
  bool assign(const Kernels& kernels, Bytes file, size_t most_scans);

  const JpegFrame& frame() const { return frame_; }
  const std::vector<ListedScan>& scans() const { return scans_; }
  const ScanBits& bits() const { return bits_; }

  // Whether the scans give each bit of each coefficient once and in order, with nothing unusual
  // between them. Else libjpeg has ways of its own: where bits are missing, it smooths the blocks.
  bool is_regular() const;

 private:
  static constexpr int8_t kNotGiven = -1;

  bool take_frame(int marker, Bytes body);
  bool take_scan(Bytes body, ListedScan& scan);
  bool take_member(const uint8_t* entry, ScanKind kind, ListedScan::Member& member) const;
  void note_progress(const ListedScan& scan, int earlier_shift);

  JpegFrame frame_;
  std::vector<ListedScan> scans_;
  ScanBits bits_;
  Bytes huffman_[kHuffmanSlots];
  int8_t shifts_[kMostComponents][64];  // of each coefficient's last scan
  bool is_orderly_ = false;
};

}  // namespace ofpipe
