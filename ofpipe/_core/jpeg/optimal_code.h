// The Huffman code that writes some symbols in the fewest bits that JPEG's rules allow.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ofpipe {

using SymbolCounts = std::array<uint64_t, 256>;

struct OptimalCode {
  explicit OptimalCode(const SymbolCounts& counts);

  std::vector<uint8_t> definition;  // as in a DHT segment: 16 counts, then the symbols
  uint16_t codes[256] = {};
  uint8_t lengths[256] = {};
};

}  // namespace ofpipe
