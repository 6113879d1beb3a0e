// The lanes go in rounds of eight symbols, from 64 bits each. Bits and table entries take 32 bits a
// lane, in one vector for the even lanes and one for the odd; all else takes 16, in one for both.
#include "jpeg/lanes.h"
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr int kSteps = 8;
constexpr int kGroups = kLanes / kShorts;
static_assert(sizeof(Symbol) == 4);

// The next 64 bits of some lanes, inverted.
struct NextBits {
  U32 high, low;

  OFPIPE_INLINE void fetch(const Lanes& lanes, U32 positions) {
    static constexpr uint8_t kSwap[] = {7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8};
    uint32_t at[kInts];
    store(at, min(positions, all<U32>(lanes.bit_count)) >> 3);
    asm("" : "+m"(at));  // loads are cheaper than taking the vector apart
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
  U32 take(U32 symbols) { return shift_out(high, low, symbols & 0xFF); }
};

// The place goes to each lane's upper byte, which multiplies by TableChoice::kUnit.
OFPIPE_INLINE I16 table_starts(const TableChoice& choice, I16 position, I16 block_ended) {
  const U8 place = U8(U16(position >> 6) * choice.turn >> 4 | 0x80);
  const I16 within = I16(shuffle(load_repeated(choice.within_block), place));
  return within ^ ((within ^ I16(shuffle(load_repeated(choice.after_block), place))) & block_ended);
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
    counted_last_ = last_ = load<I16>(lanes.last + first), used_ = steps_ = I16{};
    tables_ = table_starts(lanes.choice, last_, last_ == (last_ | 63));
  }

  OFPIPE_INLINE void step(const Lanes& lanes, int first, int number) {
    const I16 index = max(high_shorts(even_.as_float(), odd_.as_float()), all<I16>(kFirstIndex));
    uint16_t at[kShorts];
    store(at, index + tables_);
    asm("" : "+m"(at));
    const Symbol* const tables = lanes.tables;
    const auto entries = [&](int parity) {
      return load_lanes<U32>(
          [&](int i) { return tables + (size_t{at[2 * i + parity]} - kFirstIndex); });
    };
    const U32 even = entries(0), odd = entries(1);
    values_[number] =
        I16(U16(high_shorts(even, odd)) - U16(low_shorts(even_.take(even), odd_.take(odd))));

    const I16 fields = low_shorts(even, odd), bits = fields & 0xFF;
    room_ -= bits;  // an unknown symbol takes more than there is
    const I16 counts = (room_ > 0) & (load<I16>(lanes.end + first) > last_);
    const I16 block_end = (last_ + 1) | 63;
    positions_[number] = last_ = min(last_ + I16(U16(fields) >> 8), block_end);
    tables_ = table_starts(lanes.choice, block_end, last_ == block_end);

    counted_last_ = max(counted_last_, last_ | ~counts);
    used_ += bits & counts, steps_ -= counts;
  }

  // Returns the lanes that have stopped.
  OFPIPE_INLINE uint32_t finish(Lanes& lanes, int first) {
    const auto add = [](auto* to, auto more) { store(to, load<decltype(more)>(to) + more); };
    store(lanes.last + first, counted_last_);
    add(&lanes.bits[0][first / 2], U32(used_) & 0xFFFF);
    add(&lanes.bits[1][first / 2], U32(used_) >> 16);
    transpose(positions_), transpose(values_);
#pragma GCC unroll 32
    for (int i = 0; i < kShorts; ++i) {
      CoefficientList& list = lanes.lists[first + i];
      const size_t count = lanes.count[first + i];
      store_piece<16>(list.positions + count, U8(positions_[i % 8]), i / 8);
      store_piece<16>(list.values + count, U8(values_[i % 8]), i / 8);
    }
    add(lanes.count + first, steps_);
    const I16 stopped = (steps_ == 0) | (counted_last_ == load<I16>(lanes.end + first));
    return static_cast<uint32_t>(bits_of(I8(join_halves(U8(pack_signed(stopped, I16{}))))));
  }

 private:
  NextBits even_, odd_;
  I16 room_, last_, counted_last_, used_, steps_, tables_;
  I16 positions_[kSteps], values_[kSteps];
};

// What turns a position in scan order into its natural one, by exclusive or.
struct Reordering {
  uint8_t changes[64] = {};

  constexpr Reordering() {
    for (int i = 0; i < 64; ++i) changes[i] = static_cast<uint8_t>(i ^ kNaturalOrder[i]);
  }
};

}  // namespace

[[gnu::flatten]] uint32_t run_lanes(Lanes& lanes, uint32_t busy) {
  for (;;) {
    Round first, second;  // which wait for their look-ups together
    first.start(lanes, 0);
    if (kGroups > 1) second.start(lanes, kShorts);
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      first.step(lanes, 0, step);
      if (kGroups > 1) second.step(lanes, kShorts, step);
    }
    uint32_t stopped = first.finish(lanes, 0);
    if constexpr (kGroups > 1) stopped |= second.finish(lanes, kShorts) << 8;
    if (stopped & busy) return stopped & busy;
  }
}

void place_coefficients(CoefficientList& list, int count, int16_t* blocks) {
  static constexpr Reordering kReordering;
  const ByteTable<64> changes(kReordering.changes);
  for (uint16_t* at = list.positions; at < list.positions + count; at += kBytes) {
    const I16 a = load<I16>(at), b = load<I16>(at + kShorts);
    const U8 change = changes[pack_unsigned(a & 63, b & 63)];
    store(at, a ^ widen_low(change)), store(at + kShorts, b ^ widen_high(change));
  }
  // In groups, so that loads wait for the addresses of the stores before them less often.
  constexpr int kGroup = 10;
  for (int i = count; i < count + kGroup; ++i) {
    list.positions[i] = list.positions[count - 1], list.values[i] = list.values[count - 1];
  }
  for (ptrdiff_t first = 0; first < count; first += kGroup) {
    size_t places[kGroup];
    for (int i = 0; i < kGroup; ++i) places[i] = list.positions[first + i];
    for (int i = 0; i < kGroup; ++i) blocks[places[i]] = list.values[first + i];
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
