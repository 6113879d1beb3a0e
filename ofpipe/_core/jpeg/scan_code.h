// A Huffman table for any kind of scan, where those of huffman.h are for baseline scans alone.
#pragma once

#include <algorithm>

#include "memory.h"

namespace ofpipe {

class ScanCode {
 public:
  // Which bits follow a symbol's code.
  enum class Use { kSequential, kFirstAc, kRefiningAc };

  struct Entry {
    uint8_t bits;    // of the code and those that follow it
    uint8_t symbol;  // a run of zeros, then a size, in four bits each

    int zeros() const { return symbol >> 4; }
    int size() const { return symbol & 15; }
  };

  static constexpr int kQuickBits = 10;

  // Of a valid table: 16 counts, then the symbols. They must outlive this.
  void assign(Bytes table, Use use) {
    symbols_ = table.data + 16, use_ = use;
    Entry* next = quick_;
    for (int length = 1, code = 0, count = 0; length <= 16; ++length, code *= 2) {
      const int added = table.data[length - 1];
      for (int i = 0; i < added && length <= kQuickBits; ++i) {
        next = std::fill_n(next, 1 << (kQuickBits - length), entry(length, symbols_[count + i]));
      }
      first_symbols_[length] = count - code;
      count += added, ends_[length] = code += added;
    }
    std::fill(next, std::end(quick_), Entry{0, 0});
  }

  // Has no bits for a longer code.
  Entry quick(uint64_t bits) const { return quick_[bits >> (64 - kQuickBits)]; }

  // For those. Has no bits if there is no such code.
  Entry search(uint64_t bits) const {
    for (int length = kQuickBits + 1; length <= 16; ++length) {
      const int code = static_cast<int>(bits >> (64 - length));
      if (code < ends_[length]) return entry(length, symbols_[first_symbols_[length] + code]);
    }
    return {0, 0};
  }

 private:
  Entry entry(int length, uint8_t symbol) const {
    const int zeros = symbol >> 4, size = symbol & 15;
    int extra = use_ == Use::kRefiningAc ? size != 0 : size;
    if (use_ != Use::kSequential && size == 0 && zeros != 15) extra = zeros;  // a run of blocks
    return {static_cast<uint8_t>(length + extra), symbol};
  }

  Entry quick_[1 << kQuickBits];
  int ends_[17], first_symbols_[17];  // by length
  const uint8_t* symbols_;
  Use use_;
};

}  // namespace ofpipe
