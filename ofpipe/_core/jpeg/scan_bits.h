// A scan as one plain run of bits, without byte stuffing and restart markers.
#pragma once

#include <vector>

#include "jpeg/header.h"
#include "kernels/kernels.h"

namespace ofpipe {

// The bits from `position` on, the first one topmost. At least 57 are valid.
inline uint64_t peek_bits(const uint8_t* bits, size_t position) {
  return __builtin_bswap64(load<uint64_t>(bits + (position >> 3))) << (position & 7);
}

// For one stream, where each step waits for the last: the address of a refill is known a step
// early.
class BitReader {
 public:
  BitReader(const uint8_t* bits, size_t byte) : start_(bits), next_(bits + byte) { refill(); }

  // After it, at least 56 of bits() are valid.
  void refill() {
    bits_ |= __builtin_bswap64(load<uint64_t>(next_)) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
  }

  uint64_t bits() const { return bits_; }
  void skip(unsigned count) { bits_ <<= count, count_ -= count; }
  size_t position() const { return size_t{8} * (next_ - start_) - count_; }

 private:
  const uint8_t *start_, *next_;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

class ScanBits {
 public:
  struct Restart {
    size_t position;  // of the first bit after the marker
    int number;       // 0 to 7
  };

  // Takes everything before the first marker that is no restart.
  void assign(const Kernels& kernels, Bytes scan) { clear(scan.size), append(kernels, scan); }

  // For several scans end to end, of up to `size` bytes in all. `append` gives where that marker
  // is.
  void clear(size_t size);
  const uint8_t* append(const Kernels& kernels, Bytes scan);

  const uint8_t* data() const { return data_; }
  const uint8_t* marker() const { return marker_; }  // what the last `append` gave
  size_t bit_count() const { return bit_count_; }
  const std::vector<Restart>& restarts() const { return restarts_; }

 private:
  // The walk checks its position once per MCU. A block has at most 64 symbols, of at most 16 code
  // bits and 15 value bits.
  static constexpr size_t kPadding = kMaxBlocksPerMcu * 64 * 4 + 32;

  Scratch scratch_;
  uint8_t* data_ = nullptr;
  const uint8_t* marker_ = nullptr;
  size_t bit_count_ = 0;
  std::vector<Restart> restarts_;
};

}  // namespace ofpipe
