// Passes over the symbols of one block, in each kind of Huffman-coded scan.
#pragma once

#include <algorithm>

#include "jpeg/scan_bits.h"

namespace ofpipe {

// A Huffman table with any symbols, where those of huffman.h are for baseline scans alone.
class PlainCode {
 public:
  struct Entry {
    uint8_t length, symbol;
  };

  // From the 16 counts and the symbols of a DHT segment. Gives their size, or 0 if they are wrong.
  size_t assign(Bytes table) {
    if (table.size < 16) return 0;
    std::fill(std::begin(short_), std::end(short_), Entry{0, 0});
    int code = 0, count = 0;
    for (int length = 1; length <= 16; ++length, code *= 2) {
      const int added = table.data[length - 1], spare = kShortBits - length;
      if (code + added > 1 << length || count + added > 256) return 0;
      if (16u + count + added > table.size) return 0;
      first_symbols_[length] = count - code;
      for (int i = 0; i < added; ++i, ++code, ++count) {
        symbols_[count] = table.data[16 + count];
        const Entry entry = {static_cast<uint8_t>(length), symbols_[count]};
        if (spare >= 0) std::fill_n(short_ + (code << spare), 1 << spare, entry);
      }
      ends_[length] = code;
    }
    is_defined_ = true;
    return 16 + count;
  }

  bool is_defined() const { return is_defined_; }

  // As in libjpeg, a code that is none takes 17 bits and counts as the symbol 0.
  Entry decode(uint64_t bits) const {
    if (const Entry entry = short_[bits >> (64 - kShortBits)]; entry.length) return entry;
    for (int length = kShortBits + 1; length <= 16; ++length) {
      const int code = static_cast<int>(bits >> (64 - length));
      if (code < ends_[length]) {
        return {static_cast<uint8_t>(length), symbols_[first_symbols_[length] + code]};
      }
    }
    return {17, 0};
  }

 private:
  static constexpr int kShortBits = 10;

  Entry short_[1 << kShortBits];
  int ends_[17], first_symbols_[17];  // by length
  uint8_t symbols_[256];
  bool is_defined_ = false;
};

// A block takes at most 64 symbols of 32 bits, which the padding of ScanBits covers.
// `seen` has a bit for each coefficient that earlier scans have made other than zero.
class BlockSkipper {
 public:
  BlockSkipper(const uint8_t* bits, size_t byte) : reader_(bits, byte) {}

  size_t position() const { return reader_.position(); }

  void dc(const PlainCode& code) { reader_.skip(next(code) & 15); }
  void dc_refinement() { skip_far(1); }

  void sequential_ac(const PlainCode& code) {
    for (int k = 1; k < 64; ++k) {
      const int symbol = next(code), zeros = symbol >> 4, size = symbol & 15;
      if (size == 0 && zeros != 15) return;
      k += zeros, reader_.skip(size);
    }
  }

  void first_ac(const PlainCode& code, int first, int last, uint64_t& seen) {
    if (empty_blocks_ > 0) return void(--empty_blocks_);
    for (int k = first; k <= last; ++k) {
      const int symbol = next(code), zeros = symbol >> 4, size = symbol & 15;
      if (size == 0 && zeros != 15) return void(empty_blocks_ = run_of_blocks(zeros) - 1);
      k += zeros, reader_.skip(size);
      seen |= uint64_t{size != 0} << std::min(k, 63);
    }
  }

  // Each coefficient that has been seen takes one bit as it is passed, and counts as no zero.
  void ac_refinement(const PlainCode& code, int first, int last, uint64_t& seen) {
    const uint64_t band = (~uint64_t{0} << first) & (~uint64_t{0} >> (63 - last));
    uint64_t unseen = band & ~seen;
    int k = first;
    while (empty_blocks_ == 0 && k <= last) {
      const int symbol = next(code), zeros = symbol >> 4;
      const bool is_new = (symbol & 15) != 0;
      if (!is_new && zeros != 15) {
        empty_blocks_ = run_of_blocks(zeros);
        break;
      }
      reader_.skip(is_new);
      // Most runs are short, and a loop over them would often be mispredicted.
      unseen &= unseen - (zeros > 0), unseen &= unseen - (zeros > 1);
      for (int i = 2; i < zeros; ++i) unseen &= unseen - 1;
      if (unseen == 0) break;
      const int place = __builtin_ctzll(unseen);
      const int passed = place - k - zeros;
      passed <= kSpareBits ? reader_.skip(passed) : skip_far(passed);
      seen |= uint64_t{is_new} << place;
      unseen &= unseen - 1, k = place + 1;
    }
    if (k <= last) skip_far(__builtin_popcountll((seen & band) >> k));
    empty_blocks_ -= empty_blocks_ > 0;
  }

 private:
  // Of the 56 bits of a refill, a code and a sign take 18, and the next look-up needs 16.
  static constexpr int kSpareBits = 22;

  // The look-up does not wait for the refill.
  int next(const PlainCode& code) {
    const PlainCode::Entry entry = code.decode(reader_.bits());
    reader_.refill();
    reader_.skip(entry.length);
    return entry.symbol;
  }

  void skip_far(int count) {
    reader_.refill(), reader_.skip(count / 2);
    reader_.refill(), reader_.skip(count - count / 2);
  }

  int run_of_blocks(int size) {
    const uint64_t extra = reader_.bits() >> 1 >> (63 - size);
    reader_.skip(size);
    return (1 << size) + static_cast<int>(extra);
  }

  BitReader reader_;
  int empty_blocks_ = 0;
};

}  // namespace ofpipe
