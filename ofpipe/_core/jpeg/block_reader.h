// Reads one block of each kind of Huffman-coded scan, and follows the symbols as libjpeg does.
//
// `seen` has a bit for each coefficient, in zigzag order, that is not zero so far. It is all that a
// later scan needs to find its way, so a block that is not kept has no values. A block takes at
// most 64 symbols of 32 bits, which the padding of ScanBits covers.
#pragma once

#include "jpeg/scan_bits.h"
#include "jpeg/scan_code.h"

namespace ofpipe {

struct Band {
  int first, last, shift;  // as in ListedScan

  uint64_t mask() const { return (~uint64_t{0} << first) & (~uint64_t{0} >> (63 - last)); }
};

// The places of the ones in each byte, from the lowest byte of a word up.
struct OnesOfBytes {
  uint64_t places[256] = {};
  uint8_t counts[256] = {};

  constexpr OnesOfBytes() {
    for (int byte = 0; byte < 256; ++byte) {
      for (uint64_t bit = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) places[byte] |= bit << 8 * counts[byte]++;
      }
    }
  }
};

class BlockReader {
 public:
  BlockReader(const uint8_t* bits, size_t position) : in_(bits, position / 8) {}

  size_t position() const { return in_.position(); }

  // Whether it has met a code that is none, or a coefficient outside its band.
  bool is_invalid() const { return is_invalid_; }

  [[gnu::always_inline]] int dc_difference(const ScanCode& code) {
    const ScanCode::Entry entry = look_up(code);
    return take_value(entry);
  }

  [[gnu::always_inline]] int bit() { return static_cast<int>(take(1)); }

  // Of a sequential scan too, which has no runs of blocks.
  template <bool kKeeps, bool kIsSequential>
  [[gnu::always_inline]] void first_ac(const ScanCode& code, Band band, uint64_t& seen,
                                       int16_t* block) {
    if (empty_blocks_ > 0) return void(--empty_blocks_);
    uint64_t found = 0;
    for (int k = band.first; k <= band.last; ++k) {
      const ScanCode::Entry entry = look_up(code);
      k += entry.zeros();
      if (entry.size() == 0) {
        if (entry.zeros() == 15 || kIsSequential) {
          in_.skip(entry.bits);
        } else {
          empty_blocks_ = take_run_of_blocks(entry) - 1;
        }
        if (entry.zeros() == 15) continue;
        break;
      }
      const int value = take_value(entry);
      if (__builtin_expect(k > band.last, 0)) {
        is_invalid_ = true;
        break;
      }
      found |= uint64_t{1} << k;
      if (kKeeps) block[kNaturalOrder[k]] = static_cast<int16_t>(value * (1 << band.shift));
    }
    seen |= found;
  }

  // A run counts only the coefficients that are still zero. Each other one that it passes takes a
  // bit, which corrects it. Those bits are gathered, and applied once the block has ended.
  template <bool kKeeps>
  [[gnu::always_inline]] void refining_ac(const ScanCode& code, Band band, uint64_t& seen,
                                          int16_t* block) {
    const uint64_t earlier = seen & band.mask();
    uint64_t corrections = 0;
    int k = band.first;
    if (empty_blocks_ == 0) {
      uint8_t zeros[64 + 16];
      list_places(band.mask() & ~earlier, zeros);
      uint64_t found = 0;
      for (const uint8_t* zero = zeros; k <= band.last;) {
        const ScanCode::Entry entry = look_up(code);
        if (entry.size() != 1) {
          if (entry.size() == 0 && entry.zeros() != 15) {
            empty_blocks_ = take_run_of_blocks(entry);
            break;
          }
          is_invalid_ |= entry.size() != 0;
        }
        const int is_positive = static_cast<int>(in_.bits() >> (64 - entry.bits)) & 1;
        in_.skip(entry.bits);
        const int place = zero[entry.zeros()], passed = place - (k + entry.zeros());
        if (__builtin_expect(passed <= kSpareBits, 1)) {
          corrections = corrections << passed | in_.bits() >> 1 >> (63 - passed);
          in_.skip(passed);
        } else if (place != kNoPlace) {
          corrections = corrections << passed | take_many(passed);
        } else {
          is_invalid_ |= entry.size() != 0;
          break;
        }
        zero += entry.zeros() + 1, k = place + 1;
        if (__builtin_expect(entry.size() == 0, 0)) continue;
        found |= uint64_t{1} << place;
        if (kKeeps) {
          block[kNaturalOrder[place]] =
              static_cast<int16_t>((2 * is_positive - 1) * (1 << band.shift));
        }
      }
      seen |= found;
    }
    empty_blocks_ -= empty_blocks_ > 0;
    if (earlier == 0) return;
    const int left = count_ones(earlier >> (k - 1) >> 1);
    corrections = corrections << left | take_many(left);
    if (kKeeps) correct(earlier, corrections, 1 << band.shift, block);
  }

 private:
  static constexpr OnesOfBytes kOnes = {};
  static constexpr uint8_t kNoPlace = 0xFF;
  // Of the 56 bits of a refill, a code and a sign take 17, and the next look-up needs its own.
  static constexpr int kSpareBits = 56 - 17 - ScanCode::kQuickBits;
  static constexpr uint64_t kEachByte = 0x0101010101010101;

  // The builtin is a call to a library on plain x86-64.
  static int count_ones(uint64_t word) {
    word -= word >> 1 & 0x55 * kEachByte;
    word = (word & 0x33 * kEachByte) + (word >> 2 & 0x33 * kEachByte);
    return static_cast<int>(((word + (word >> 4)) & 0x0F * kEachByte) * kEachByte >> 56);
  }

  // Those of the ones, and then kNoPlace as far as the longest run can reach.
  [[gnu::always_inline]] static void list_places(uint64_t word, uint8_t* places) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      const uint8_t byte = static_cast<uint8_t>(word >> 8 * i);
      const uint64_t eight = kOnes.places[byte] + 8 * i * kEachByte;
      std::memcpy(places, &eight, sizeof eight);
      places += kOnes.counts[byte];
    }
    std::memset(places, kNoPlace, 16);
  }

  // The lowest bit of `corrections` is for the last of `places`. A one adds to the magnitude.
  [[gnu::always_inline]] static void correct(uint64_t places, uint64_t corrections, int step,
                                             int16_t* block) {
    for (corrections <<= 64 - count_ones(places); places; places &= places - 1) {
      int16_t& value = block[kNaturalOrder[__builtin_ctzll(places)]];
      const int added = step & static_cast<int>(static_cast<int64_t>(corrections) >> 63);
      const int sign = value >> 15;
      value = static_cast<int16_t>(value + ((added ^ sign) - sign));
      corrections <<= 1;
    }
  }

  // The look-up does not wait for the refill. As in libjpeg, a code that is none takes 17 bits and
  // counts as the symbol 0.
  [[gnu::always_inline]] ScanCode::Entry look_up(const ScanCode& code) {
    ScanCode::Entry entry = code.quick(in_.bits());
    in_.refill();
    if (__builtin_expect(entry.bits == 0, 0)) {
      entry = code.search(in_.bits());
      if (entry.bits == 0) entry.bits = 17, is_invalid_ = true;
    }
    return entry;
  }

  // Passes a symbol, and gives the last `count` of its bits.
  [[gnu::always_inline]] int take_symbol(ScanCode::Entry entry, int count) {
    const int bits = static_cast<int>(in_.bits() >> (64 - entry.bits));
    in_.skip(entry.bits);
    return bits & all_ones(count);
  }

  [[gnu::always_inline]] int take_value(ScanCode::Entry entry) {
    const int bits = take_symbol(entry, entry.size()), largest = all_ones(entry.size());
    return bits - (largest & (2 * bits - largest) >> 31);  // those that start with 0 are negative
  }

  [[gnu::always_inline]] int take_run_of_blocks(ScanCode::Entry entry) {
    return (1 << entry.zeros()) + take_symbol(entry, entry.zeros());
  }

  // Up to 32 bits.
  [[gnu::always_inline]] uint64_t take(int count) {
    in_.refill();
    const uint64_t bits = in_.bits() >> 1 >> (63 - count);
    in_.skip(count);
    return bits;
  }

  // Up to 64.
  [[gnu::always_inline]] uint64_t take_many(int count) {
    if (__builtin_expect(count <= 32, 1)) return take(count);
    const uint64_t high = take(count - 32);
    return high << 32 | take(32);
  }

  BitReader in_;
  int empty_blocks_ = 0;  // in this scan's band, from the present one on
  bool is_invalid_ = false;
};

}  // namespace ofpipe
