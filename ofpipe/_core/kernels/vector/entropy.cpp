// The lanes go in rounds of eight symbols, from 64 bits each. Bits and table entries take 32 bits a
// lane, in one vector for the even lanes and one for the odd; all else takes 16, in one for both.
#include "jpeg/lanes.h"
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr int kSteps = 8;
constexpr int kLaneCount = kBytes == kWidestVector ? kMostLanes : kFewestLanes;
constexpr int kGroups = kLaneCount / kShorts;
static_assert(sizeof(Symbol) == 4);

// The next 64 bits of some lanes, inverted.
struct NextBits {
  U32 high, low;

  OFPIPE_INLINE void fetch(const Lanes& lanes, U32 positions) {
    static constexpr uint8_t kSwap[] = {7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8};
    const U32 at = min(positions, all<U32>(lanes.bit_count)) >> 3;
    const auto words = [&](int first) {
      const auto address = [&](int i) { return lanes.scan + at[i / 2 * 4 + i % 2 + first]; };
      return U32(shuffle(U8(load_lanes<U64>(address)), load_repeated(kSwap)));
    };
    const U32 a = words(0), b = words(2);
    high = ~odd_lanes(a, b), low = ~even_lanes(a, b);
    shift_out(high, low, positions & 7);
  }

  U32 as_float() const { return U32(to_floats(high >> (32 - kIndexedBits))); }

  // Shifts each symbol's bits out, and returns them.
  U32 take(U32 symbols) { return shift_out(high, low, kBytes == 64 ? symbols : symbols & 0xFF); }
};

// The place goes to each lane's upper byte, which multiplies by TableChoice::kUnit.
OFPIPE_INLINE I16 table_starts(const TableChoice& choice, I16 position, I16 block_ended) {
  const U8 place = U8(U16(position >> 6) * choice.turn >> 4 | 0x80);
  const I16 within = I16(shuffle(load_repeated(choice.within_block), place));
  return within ^ ((within ^ I16(shuffle(load_repeated(choice.after_block), place))) & block_ended);
}

// The entries of the even or the odd lanes. An index counts from kFirstIndex before the tables.
OFPIPE_INLINE U32 entries_at(const Symbol* tables, I16 indices, int parity) {
#if OFPIPE_VECTOR_BYTES == 64
  return gather(reinterpret_cast<uintptr_t>(tables) - kFirstIndex * sizeof *tables,
                parity ? U32(indices) >> 16 : U32(indices) & 0xFFFF);
#else
  return load_lanes<U32>([&](int i) {
    const size_t index = U64(indices)[i / 2] >> 16 * (i % 2 * 2 + parity) & 0xFFFF;
    return tables + (index - kFirstIndex);
  });
#endif
}

// One round of the lanes that fill a vector. A lane that has run out of bits or reached its end
// goes on decoding nonsense, which is quicker than holding it back. Only the steps before count.
class Round {
 public:
  OFPIPE_INLINE void start(const Lanes& lanes, int first) {
    const U32 even = load<U32>(&lanes.bits[0][first / 2]);
    const U32 odd = load<U32>(&lanes.bits[1][first / 2]);
    even_.fetch(lanes, even), odd_.fetch(lanes, odd);
    room_ = 65 - (low_shorts(even, odd) & 7);
    counted_last_ = last_ = load<I16>(lanes.last + first), used_ = I16{};
    find_entries(table_starts(lanes.choice, last_, last_ == (last_ | 63)));
  }

  OFPIPE_INLINE void step(const Lanes& lanes, int first, bool is_last, U16& position, I16& value) {
    const U32 even = entries_at(lanes.tables, indices_, 0),
              odd = entries_at(lanes.tables, indices_, 1);
    value = I16(U16(high_shorts(even, odd)) - U16(low_shorts(even_.take(even), odd_.take(odd))));

    const I16 fields = low_shorts(even, odd), bits = fields & 0xFF;
    room_ -= bits;  // an unknown symbol takes more than there is
    const I16 counts = (room_ > 0) & (load<I16>(lanes.end + first) > last_);
    const I16 block_end = (last_ + 1) | 63;
    last_ = min(last_ + I16(U16(fields) >> 8), block_end);
    if (!is_last) find_entries(table_starts(lanes.choice, block_end, last_ == block_end));

    position = U16(last_ | ~counts);
    counted_last_ = max(counted_last_, I16(position));
    used_ += bits & counts;
  }

  // Returns the lanes that have stopped.
  OFPIPE_INLINE uint32_t finish(Lanes& lanes, int first) {
    const auto add = [](auto* to, auto more) { store(to, load<decltype(more)>(to) + more); };
    store(lanes.last + first, counted_last_);
    add(&lanes.bits[0][first / 2], U32(used_) & 0xFFFF);
    add(&lanes.bits[1][first / 2], U32(used_) >> 16);
    const I16 stopped = (used_ == 0) | (counted_last_ == load<I16>(lanes.end + first));
    return static_cast<uint32_t>(bits_of(I8(join_halves(U8(pack_signed(stopped, I16{}))))));
  }

 private:
  OFPIPE_INLINE void find_entries(I16 tables) {
    const I16 index = max(high_shorts(even_.as_float(), odd_.as_float()), all<I16>(kFirstIndex));
    indices_ = index + tables;
  }

  NextBits even_, odd_;
  I16 indices_, room_, last_, counted_last_, used_;
};

// What turns a position in scan order into its natural one, by exclusive or. The second half of
// a block mirrors the first.
struct Reordering {
  uint8_t changes[32] = {};

  constexpr Reordering() {
    for (int i = 0; i < 32; ++i) changes[i] = static_cast<uint8_t>(i ^ kNaturalOrder[i]);
  }
};

// Coefficients on their way to their blocks. They wait for two steps, since a store whose address
// is not known yet holds up the loads after it. Then they fill the time that look-ups leave idle.
class Pending {
 public:
  Pending() { std::memset(places_, 0xFF, sizeof places_), std::memset(values_, 0, sizeof values_); }

  OFPIPE_INLINE void set_values(int step, int first, I16 values) {
    store(&values_[step % kRows][first], values);
  }

  // Of this step and the one before. A position of -1 stays as it is.
  OFPIPE_INLINE void set_places(int step, int first, const U16 (&positions)[2]) {
    static constexpr Reordering kReordering;
    const ByteTable<32> changes(kReordering.changes);
    const U8 in_block = pack_unsigned(I16(positions[0] & 63), I16(positions[1] & 63));
    const U8 change = changes[min(in_block, in_block ^ 63)];
    store(&places_[(step - 1) % kRows][first], positions[0] ^ U16(widen_low(change)));
    store(&places_[step % kRows][first], positions[1] ^ U16(widen_high(change)));
  }

  OFPIPE_INLINE void place(int step, int from, Lanes& lanes) {
    asm("" : "+m"(*this));
    const int row = step % kRows;
#pragma GCC unroll 8
    for (int first = from; first < from + kShorts; first += 4) {
      uint64_t values = load<uint64_t>(&values_[row][first]);
      asm("" : "+r"(values));  // one load of what was just stored is quicker than four
      ptrdiff_t places[4];
      for (int i = 0; i < 4; ++i) places[i] = places_[row][first + i];
      for (int i = 0; i < 4; ++i) {
        lanes.blocks(first + i)[places[i]] = static_cast<int16_t>(values >> 16 * i);
      }
    }
  }

 private:
  static constexpr int kRows = 4;
  alignas(kBytes) int16_t places_[kRows][kLaneCount];
  alignas(kBytes) int16_t values_[kRows][kLaneCount];
};

}  // namespace

[[gnu::flatten]] uint32_t run_lanes(Lanes& lanes, uint32_t busy) {
  Pending pending;
  uint32_t stopped = 0;
  while (!(stopped & busy)) {
    Round rounds[kGroups];  // which wait for their look-ups together
    U16 positions[kGroups][2];
#pragma GCC unroll 2
    for (int g = 0; g < kGroups; ++g) rounds[g].start(lanes, g * kShorts);
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 2
      for (int g = 0; g < kGroups; ++g) {
        I16 values;
        rounds[g].step(lanes, g * kShorts, step == kSteps - 1, positions[g][step % 2], values);
        pending.set_values(step, g * kShorts, values);
        if (step % 2) pending.set_places(step, g * kShorts, positions[g]);
        pending.place(step + kSteps - 2, g * kShorts, lanes);
      }
    }
    stopped = 0;
#pragma GCC unroll 2
    for (int g = 0; g < kGroups; ++g)
      stopped |= rounds[g].finish(lanes, g * kShorts) << g * kShorts;
  }
  for (int step = kSteps - 2; step < kSteps; ++step) {
    for (int first = 0; first < kLaneCount; first += kShorts) pending.place(step, first, lanes);
  }
  return stopped & busy;
}

}  // namespace ofpipe::OFPIPE_LEVEL
