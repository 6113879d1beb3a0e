#include "jpeg/optimal_code.h"

#include <algorithm>
#include <iterator>

namespace ofpipe {
namespace {

constexpr int kLongestCode = 16;

// Package-merge. The weights rise, so the lengths fall.
std::vector<int> limited_lengths(const std::vector<uint64_t>& weights) {
  struct Item {
    uint64_t weight;
    bool is_leaf;

    bool operator<(const Item& other) const { return weight < other.weight; }
  };
  std::vector<Item> leaves, levels[kLongestCode];
  for (const uint64_t weight : weights) leaves.push_back({weight, true});
  levels[kLongestCode - 1] = leaves;
  for (int level = kLongestCode - 2; level >= 0; --level) {
    const std::vector<Item>& below = levels[level + 1];
    std::vector<Item> pairs;
    for (size_t i = 0; i + 1 < below.size(); i += 2) {
      pairs.push_back({below[i].weight + below[i + 1].weight, false});
    }
    std::merge(leaves.begin(), leaves.end(), pairs.begin(), pairs.end(),
               std::back_inserter(levels[level]));
  }
  // A leaf's code has a bit for each level at which it is among the items taken.
  std::vector<int> lengths(weights.size());
  size_t taken = 2 * weights.size() - 2;
  for (const std::vector<Item>& items : levels) {
    size_t leaf = 0;
    for (size_t i = 0; i < taken; ++i) {
      if (items[i].is_leaf) ++lengths[leaf++];
    }
    taken = 2 * (taken - leaf);
  }
  return lengths;
}

}  // namespace

OptimalCode::OptimalCode(const SymbolCounts& counts) : definition(kLongestCode) {
  std::vector<uint8_t> symbols;
  for (int symbol = 0; symbol < 256; ++symbol) {
    if (counts[symbol] > 0) symbols.push_back(static_cast<uint8_t>(symbol));
  }
  std::stable_sort(symbols.begin(), symbols.end(),
                   [&](uint8_t a, uint8_t b) { return counts[a] < counts[b]; });
  std::vector<uint64_t> weights = {0};  // it gets the code of all ones, which is reserved
  for (const uint8_t symbol : symbols) weights.push_back(counts[symbol]);
  const std::vector<int> limited = limited_lengths(weights);
  for (size_t i = 0; i < symbols.size(); ++i) {
    lengths[symbols[i]] = static_cast<uint8_t>(limited[i + 1]);
  }
  for (int length = 1, code = 0; length <= kLongestCode; ++length, code *= 2) {
    for (int symbol = 0; symbol < 256; ++symbol) {
      if (lengths[symbol] != length) continue;
      codes[symbol] = static_cast<uint16_t>(code++);
      ++definition[length - 1];
      definition.push_back(static_cast<uint8_t>(symbol));
    }
  }
}

}  // namespace ofpipe
