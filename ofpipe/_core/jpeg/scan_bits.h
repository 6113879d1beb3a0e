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

class ScanBits {
 public:
  struct Restart {
    size_t position;  // of the first bit after the marker
    int number;       // 0 to 7
  };

  // Takes everything before the first marker that is no restart.
  void assign(const Kernels& kernels, Bytes scan);

  const uint8_t* data() const { return data_; }
  size_t bit_count() const { return bit_count_; }
  const std::vector<Restart>& restarts() const { return restarts_; }

 private:
  // The walk checks its position once per MCU. A block has at most 64 symbols, of at most 16 code
  // bits and 15 value bits.
  static constexpr size_t kPadding = kMaxBlocksPerMcu * 64 * 4 + 16;

  Scratch scratch_;
  const uint8_t* data_ = nullptr;
  size_t bit_count_ = 0;
  std::vector<Restart> restarts_;
};

}  // namespace ofpipe
