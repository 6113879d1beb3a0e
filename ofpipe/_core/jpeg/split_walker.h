// Walks the parts of one scan side by side, since a single walk mostly waits for its own look-ups.
//
// Nobody knows where the later parts' blocks start. But a walk from any bit soon falls into step
// with the true one, and stays so. Each part is therefore walked from a guess, and counts only from
// the block on at which the walk of the part before meets it.
#pragma once

#include <vector>

#include "jpeg/scan_bits.h"
#include "jpeg/walk_steps.h"

namespace ofpipe {

class SplitWalker {
 public:
  // Appends a seek point for every `stride` MCUs. False if the scan has restart markers or a fault,
  // or if two walks never meet.
  bool walk(const Header& header, const HuffmanTables& tables, const ScanBits& scan, int stride,
            std::vector<uint64_t>& points);

 private:
  static constexpr int kParts = 6, kStepsPerRound = 16;

  struct Walk {
    uint32_t bit, state;
    uint32_t end;                // of its part
    uint32_t* starts;            // the bit at which each of its blocks starts
    uint32_t* next;              // in those
    std::vector<size_t> faults;  // the blocks that have one

    size_t count() const { return next - starts; }
  };

  struct Place {
    uint32_t bit, state;
  };

  bool may_go_on(const Walk& walk, uint32_t end) const {
    return walk.bit <= end && walk.count() <= blocks_;
  }
  template <int kCount>
  void run_round(Walk* const* walks);
  Place take_rare_step(Walk& walk, Place place, const uint32_t* next);
  template <int kCount>
  void run_to_ends(Walk** walks);
  bool meet(Walk& walk, size_t& own, const Walk& later, size_t& other);
  bool join();

  WalkSteps steps_;
  Walk walks_[kParts] = {};
  Scratch memory_;
  const uint8_t* bits_ = nullptr;
  size_t blocks_ = 0;
};

}  // namespace ofpipe
