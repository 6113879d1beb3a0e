#include "jpeg/walker.h"

#include <algorithm>

#include "jpeg/seek_points.h"

namespace ofpipe {

const ScanWalker::Skip* ScanWalker::skips_for(const HuffmanTables& tables, int slot) {
  SkipTable& table = skip_tables_[slot];
  if (table.revision != tables.revision(slot)) {
    table.revision = tables.revision(slot);
    is_dc(slot) ? build_dc_skips(tables, slot, table) : build_ac_skips(tables, slot, table);
  }
  return table.entries;
}

void ScanWalker::build_dc_skips(const HuffmanTables& tables, int slot, SkipTable& table) {
  std::memset(table.entries, 0, sizeof table.entries);
  tables.for_each_code(slot, [&](int code, int length, Symbol symbol) {
    const int spare = kSkipBits - length;
    if (spare >= 0) std::fill_n(table.entries + (code << spare), 1 << spare, Skip{symbol.bits, 1});
  });
}

void ScanWalker::build_ac_skips(const HuffmanTables& tables, int slot, SkipTable& table) {
  // By prefix, its first symbol. Plain arrays, since those are filled quickest.
  uint8_t lengths[1 << kSkipBits], bits[1 << kSkipBits], advances[1 << kSkipBits];
  std::memset(lengths, kSkipBits + 1, sizeof lengths);
  tables.for_each_code(slot, [&](int code, int length, Symbol symbol) {
    const int spare = kSkipBits - length;
    if (spare < 0) return;
    const int advance = symbol.advance == Symbol::kEndsBlock ? kEndsBlock : symbol.advance;
    std::memset(lengths + (code << spare), length, 1 << spare);
    std::memset(bits + (code << spare), symbol.bits, 1 << spare);
    std::memset(advances + (code << spare), advance, 1 << spare);
  });
  for (unsigned prefix = 0; prefix < 1 << kSkipBits; ++prefix) {
    int used = 0, advance = 0;
    while (used < kSkipBits && advance < kEndsBlock) {
      const unsigned rest = (prefix << used) % (1 << kSkipBits);
      // The value bits may reach past the prefix; the code may not.
      if (used + lengths[rest] > kSkipBits || (advance + advances[rest]) % kEndsBlock >= 63) break;
      used += bits[rest];
      advance += advances[rest];
    }
    table.entries[prefix] = {static_cast<uint8_t>(used),
                             static_cast<uint8_t>(used ? advance : kUnknown)};
  }
}

// A symbol takes at most 31 of the 56 bits of a refill, which leaves enough for the next look-up.
[[gnu::always_inline]] inline bool ScanWalker::pass_ac(const HuffmanTables& tables, int slot,
                                                       const Skip* skips, BitReader& reader) {
  for (int last = 0;;) {
    Skip skip = skips[reader.bits() >> (64 - kSkipBits)];
    reader.refill();
    if (last + skip.advance < 63) {
      last += skip.advance, reader.skip(skip.bits);
      continue;
    }
    const int reached = last + skip.advance;
    if (reached == 63 || (reached >= kEndsBlock && reached < kEndsBlock + 63)) {
      reader.skip(skip.bits);
      return true;
    }
    // A long code, or the block ends among the skip's symbols.
    const Symbol symbol = tables.decode(slot, reader.bits());
    if (symbol.bits == Symbol::kUnknown) return false;
    reader.skip(symbol.bits);
    last = symbol.advance == Symbol::kEndsBlock ? 63 : last + symbol.advance;
    if (last >= 63) return last == 63;
  }
}

Status ScanWalker::walk(const Header& header, const HuffmanTables& tables, const ScanBits& scan,
                        size_t bytes_per_point, std::vector<uint64_t>& points) {
  const int mcus = header.mcu_count();
  const size_t wanted = std::clamp<size_t>(scan.bit_count() / 8 / bytes_per_point, 1, mcus);
  const int point_count = ceil_div(mcus, seek_stride(mcus, static_cast<int>(wanted)));
  const int stride = seek_stride(mcus, point_count);
  points.clear();
  points.reserve(point_count);
  constexpr size_t kLeastSplitBits = 8 * 4096;  // below that, the parts take too long to meet
  if (scan.bit_count() >= kLeastSplitBits && split_.walk(header, tables, scan, stride, points)) {
    return Status::kOk;
  }
  return walk_in_order(header, tables, scan, stride, points);
}

Status ScanWalker::walk_in_order(const Header& header, const HuffmanTables& tables,
                                 const ScanBits& scan, int stride, std::vector<uint64_t>& points) {
  const int mcus = header.mcu_count();
  points.clear();
  const Skip *skips[3] = {}, *dc_skips[3] = {};
  for (int c = 0; c < header.component_count; ++c) {
    dc_skips[c] = skips_for(tables, header.components[c].dc_slot);
    skips[c] = skips_for(tables, header.components[c].ac_slot);
  }
  const auto& restarts = scan.restarts();
  size_t restarts_passed = 0;
  const auto interval_end = [&] {
    return restarts_passed < restarts.size() ? restarts[restarts_passed].position
                                             : scan.bit_count();
  };

  BitReader reader(scan.data(), 0);
  size_t bit = 0, end = interval_end();
  int16_t dc[3] = {};
  int next_point = 0, next_restart = header.restart_interval ? header.restart_interval : mcus;
  for (int mcu = 0; mcu < mcus; ++mcu) {
    if (mcu == next_restart) {
      bit = round_up<size_t>(bit, 8);
      if (restarts_passed == restarts.size()) {
        return bit == end ? Status::kTruncated : Status::kCorrupt;
      }
      if (restarts[restarts_passed].number != static_cast<int>(restarts_passed % 8)) {
        return Status::kCorrupt;
      }
      if (bit != end) return Status::kUnsupported;  // spare bytes, which libjpeg passes over
      reader = BitReader(scan.data(), bit / 8);
      ++restarts_passed;
      end = interval_end();
      dc[0] = dc[1] = dc[2] = 0;
      next_restart += header.restart_interval;
    }
    if (mcu == next_point) {
      const SeekPoint point = {bit, {dc[0], dc[1], dc[2]}};
      if (!point.fits()) return Status::kUnsupported;
      points.push_back(point.pack());
      next_point += stride;
    }
    bool valid = true;
    for (int b = 0; b < header.blocks_per_mcu && valid; ++b) {
      const int c = header.blocks[b].component;
      const Component& component = header.components[c];
      const unsigned quick_bits = dc_skips[c][reader.bits() >> (64 - kSkipBits)].bits;
      reader.refill();
      const uint64_t bits = reader.bits();
      const Symbol symbol = tables.decode(component.dc_slot, bits);
      valid = symbol.bits != Symbol::kUnknown;
      if (!valid) break;
      // The same number, but known sooner.
      __builtin_expect(quick_bits != 0, 1) ? reader.skip(quick_bits) : reader.skip(symbol.bits);
      dc[c] = static_cast<int16_t>(dc[c] + symbol.value(bits));
      valid = pass_ac(tables, component.ac_slot, skips[c], reader);
    }
    bit = reader.position();
    if (bit > scan.bit_count()) return Status::kTruncated;
    if (!valid || bit > end) return Status::kCorrupt;
  }
  return Status::kOk;
}

}  // namespace ofpipe
