// Huffman decoding: a thread for each stretch, with the file's tables in shared memory.
#pragma once

#include "cuda/device/jobs.h"
#include "cuda/device/thread.h"

namespace ofpipe::cuda {

struct EntropyMemory {
  uint32_t entries[kTables * kTableSize];  // of Symbols, whose constructor shared memory forbids
  BlockOfMcu blocks[kMaxBlocksPerMcu];
};

// It holds two aligned words, so at least 33 bits are valid, and a symbol takes at most 31.
class WordReader {
 public:
  WordReader(const uint32_t* words, uint32_t bit)
      : words_(words), bit_(bit), held_(uint64_t{word(0)} << 32 | word(1)) {}

  uint32_t position() const { return bit_; }
  uint64_t bits() const { return held_ << bit_ % 32; }

  void skip(uint32_t count) {
    const bool crosses = bit_ % 32 + count >= 32;
    bit_ += count;
    if (crosses) held_ = held_ << 32 | word(1);
  }

 private:
  uint32_t word(int ahead) const { return big_endian(words_[bit_ / 32 + ahead]); }

  const uint32_t* words_;
  uint32_t bit_;
  uint64_t held_;
};

inline bool is_dc_table(int table) { return table < kTables / 2; }

inline void enter_code(const uint8_t* definition, bool is_dc, int number, uint32_t* entries) {
  for (int length = 1, first_code = 0, before = 0; length <= 16; ++length, first_code <<= 1) {
    const int count = definition[length - 1], code = first_code + number - before;
    first_code += count, before += count;
    if (number >= before) continue;
    if (!has_entries(code, length)) return;
    const Symbol negative = describe(is_dc, code, length, definition[16 + number]);
    const Symbol positive = as_positive(negative, length);
    const int start = first_entry(code, length), half = (first_entry(code - 1, length) - start) / 2;
    for (int i = start; i < start + half; ++i) {
      entries[i] = load<uint32_t>(&positive), entries[i + half] = load<uint32_t>(&negative);
    }
    return;
  }
}

inline void build_tables(const ImageJob& job, const Thread& thread, EntropyMemory& memory) {
  const Symbol unknown;
  for (int i = thread.number; i < kTables * kTableSize; i += thread.block_size) {
    memory.entries[i] = load<uint32_t>(&unknown);
  }
  for (int i = thread.number; i < job.blocks_per_mcu; i += thread.block_size) {
    memory.blocks[i] = job.blocks[i];
  }
  thread.wait_for_block();
  for (int i = thread.number; i < kTables * 256; i += thread.block_size) {
    const int table = i % kTables;
    enter_code(job.tables[table], is_dc_table(table), i / kTables,
               memory.entries + table * kTableSize);
  }
  thread.wait_for_block();
}

// One flat loop over symbols, so that no thread waits for another's block to end. Each symbol moves
// on by at least one coefficient, and none is taken that ends past the stretch.
inline bool decode_stretch(const Batch& batch, const ImageJob& job, const EntropyMemory& memory,
                           const Stretch stretch) {
  const Rect mcus = job.mcus;
  const int per_mcu = job.blocks_per_mcu, mcus_wide = job.mcus_wide,
            interval = job.restart_interval;
  Coefficients* const blocks = batch.coefficients + job.first_block;
  WordReader reader(batch.packed_at<uint32_t>(job.scan), stretch.bit);
  int y_dc = stretch.dc[0], cb_dc = stretch.dc[1], cr_dc = stretch.dc[2];
  int mcus_left = stretch.end_mcu - stretch.mcu;
  int column = stretch.mcu % mcus_wide, row = stretch.mcu / mcus_wide;
  // A seek point at a restart has passed it already.
  int until_restart = interval ? interval - stretch.mcu % interval : -1;
  const auto mcu_if_wanted = [&]() -> Coefficients* {
    const int x = column - mcus.x, y = row - mcus.y;
    const bool is_wanted = x >= 0 && x < mcus.width && y >= 0 && y < mcus.height;
    return is_wanted ? blocks + (y * mcus.width + x) * per_mcu : nullptr;
  };

  Coefficients* mcu = mcu_if_wanted();
  BlockOfMcu block = memory.blocks[0];
  for (int place = 0, last = -1;;) {
    const int table = last < 0 ? block.dc_table : block.ac_table;
    const uint64_t bits = reader.bits();
    const uint32_t entry = memory.entries[table * kTableSize + table_index(indexed_bits(bits))];
    Symbol symbol = load<Symbol>(&entry);
    if (symbol.bits == Symbol::kUnknown) symbol = find_symbol(last < 0, job.tables[table], bits);
    if (symbol.bits == Symbol::kUnknown) return false;
    if (reader.position() + symbol.bits > stretch.end_bit) return false;
    reader.skip(symbol.bits);

    int16_t value = symbol.value(bits);
    if (last < 0) {
      const int component = block.component;
      value = static_cast<int16_t>(value + (component == 0   ? y_dc
                                            : component == 1 ? cb_dc
                                                             : cr_dc));
      y_dc = component == 0 ? value : y_dc;
      cb_dc = component == 1 ? value : cb_dc;
      cr_dc = component == 2 ? value : cr_dc;
    }
    last = std::min(last + symbol.advance, 63);
    if (mcu && value != 0) mcu[place].of[last] = value;
    if (last < 63) continue;

    last = -1;
    if (++place == per_mcu) {
      if (--mcus_left == 0) return true;
      if (++column == mcus_wide) column = 0, ++row;
      place = 0, mcu = mcu_if_wanted();
      if (--until_restart == 0) {
        reader.skip((8 - reader.position() % 8) % 8);
        y_dc = cb_dc = cr_dc = 0, until_restart = interval;
      }
    }
    block = memory.blocks[place];
  }
}

inline void decode_stretches(const Batch& batch, const Thread& thread, EntropyMemory& memory) {
  const ImageJob& job = batch.image(thread.job);
  if (thread.slice * thread.block_size >= job.stretch_count) return;
  build_tables(job, thread, memory);
  const Stretch* const stretches = batch.packed_at<Stretch>(job.stretches);
  for (int i = thread.first(); i < job.stretch_count; i += thread.step()) {
    if (!decode_stretch(batch, job, memory, stretches[i])) count_one(batch.faults + thread.job);
  }
}

}  // namespace ofpipe::cuda
