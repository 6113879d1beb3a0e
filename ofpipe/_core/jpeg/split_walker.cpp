#include "jpeg/split_walker.h"

#include <algorithm>

#include "jpeg/seek_points.h"

namespace ofpipe {

// A long code, or a fault. A walk that is not in step yet meets many, so it goes on.
[[gnu::noinline, gnu::cold]] SplitWalker::Place SplitWalker::take_rare_step(Walk& walk, Place place,
                                                                            const uint32_t* next) {
  const WalkSteps::Step step = steps_.search(place.state, peek_bits(bits_, place.bit));
  if (step.bits > 0) return {place.bit + step.bits, steps_.after(place.state, step)};
  walk.faults.push_back(next - walk.starts - 1);
  return {place.bit + 1, steps_.next_block(place.state)};
}

// A round takes at most 31 bits a step, which the scan's padding covers.
template <int kCount>
void SplitWalker::run_round(Walk* const* walks) {
  size_t bit[kCount], state[kCount];
  uint32_t* next[kCount];
  for (int i = 0; i < kCount; ++i)
    bit[i] = walks[i]->bit, state[i] = walks[i]->state, next[i] = walks[i]->next;
  const uint8_t* const bits = bits_;
  for (int round = 0; round < kStepsPerRound; ++round) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      *next[i] = static_cast<uint32_t>(bit[i]);  // which stays only if a block starts here
      next[i] += steps_.starts_block(state[i]);
      const WalkSteps::Step step = steps_.step(state[i], peek_bits(bits, bit[i]));
      if (__builtin_expect(step.bits > 0, 1)) {
        bit[i] += step.bits, state[i] = steps_.after(state[i], step);
      } else {
        const Place place = take_rare_step(
            *walks[i], {static_cast<uint32_t>(bit[i]), static_cast<uint32_t>(state[i])}, next[i]);
        bit[i] = place.bit, state[i] = place.state;
      }
    }
  }
  for (int i = 0; i < kCount; ++i) {
    walks[i]->bit = static_cast<uint32_t>(bit[i]),
    walks[i]->state = static_cast<uint32_t>(state[i]);
    walks[i]->next = next[i];
  }
}

template <int kCount>
void SplitWalker::run_to_ends(Walk** walks) {
  Walk** done;
  const auto is_done = [&](const Walk* walk) { return !may_go_on(*walk, walk->end); };
  while ((done = std::find_if(walks, walks + kCount, is_done)) == walks + kCount)
    run_round<kCount>(walks);
  std::swap(*done, walks[kCount - 1]);
  if constexpr (kCount > 1) run_to_ends<kCount - 1>(walks);
}

// Moves on to the first block that both start at the same bit and with the same tables.
bool SplitWalker::meet(Walk& walk, size_t& own, const Walk& later, size_t& other) {
  Walk* const alone = &walk;
  own = std::lower_bound(walk.starts + own, walk.next, later.starts[0]) - walk.starts;
  while (other < later.count()) {
    if (own == walk.count()) {
      if (!may_go_on(walk, later.end)) return false;
      run_round<1>(&alone);
    } else if (walk.starts[own] != later.starts[other]) {
      walk.starts[own] < later.starts[other] ? ++own : ++other;
    } else if (own % steps_.cycle() == other % steps_.cycle()) {
      return true;
    } else {
      ++own;
    }
  }
  return false;
}

// Leaves the start of each block in the first walk's list, and then the end of the last.
bool SplitWalker::join() {
  size_t joined = 0, first = 0;
  for (Walk* walk = walks_; joined <= blocks_; ++walk) {
    size_t end = first, next_first = 0;
    const bool has_met = walk + 1 < std::end(walks_) && meet(walk[0], end, walk[1], next_first);
    end = std::min(has_met ? end : walk->count(), first + blocks_ + 1 - joined);
    const auto fault = std::lower_bound(walk->faults.begin(), walk->faults.end(), first);
    if (fault != walk->faults.end() && *fault < end && *fault - first + joined < blocks_)
      return false;
    if (walk != walks_)
      std::copy(walk->starts + first, walk->starts + end, walks_[0].starts + joined);
    joined += end - first, first = next_first;
    if (!has_met) break;
  }
  return joined > blocks_;
}

bool SplitWalker::walk(const Header& header, const HuffmanTables& tables, const ScanBits& scan,
                       int stride, std::vector<uint64_t>& points) {
  const size_t bit_count = scan.bit_count();
  bits_ = scan.data(), blocks_ = size_t{1} * header.mcu_count() * header.blocks_per_mcu;
  if (header.restart_interval || !scan.restarts().empty()) return false;
  if (bit_count >= SeekPoint::kPositionLimit || bit_count < 2 * blocks_) return false;
  steps_.assign(header, tables);

  const size_t room = blocks_ + kStepsPerRound + 1;
  auto* const starts =
      reinterpret_cast<uint32_t*>(memory_.reserve(kParts * room * sizeof(uint32_t)));
  Walk* walks[kParts];
  for (int i = 0; i < kParts; ++i) {
    Walk& walk = *(walks[i] = &walks_[i]);
    walk.bit = static_cast<uint32_t>(bit_count * i / kParts), walk.state = 0;
    walk.end = static_cast<uint32_t>(bit_count * (i + 1) / kParts);
    walk.starts = walk.next = starts + i * room;
    walk.faults.clear();
  }
  run_to_ends<kParts>(walks);
  if (!join() || starts[blocks_] > bit_count) return false;

  int16_t dc[3] = {};
  for (int first = 0; first < header.mcu_count(); first += stride) {
    const uint32_t* const start = starts + size_t{1} * first * header.blocks_per_mcu;
    const SeekPoint point = {*start, {dc[0], dc[1], dc[2]}};
    if (!point.fits()) return false;
    points.push_back(point.pack());
    const int count = std::min(stride, header.mcu_count() - first) * header.blocks_per_mcu;
    for (int in_mcu = 0; in_mcu < header.blocks_per_mcu; ++in_mcu) {
      const int c = header.blocks[in_mcu].component, slot = header.components[c].dc_slot;
      int16_t sum = dc[c];
      for (int block = in_mcu; block < count; block += header.blocks_per_mcu) {
        const uint64_t bits = peek_bits(bits_, start[block]);
        sum = static_cast<int16_t>(sum + tables.decode(slot, bits).value(bits));
      }
      dc[c] = sum;
    }
  }
  return true;
}

}  // namespace ofpipe
