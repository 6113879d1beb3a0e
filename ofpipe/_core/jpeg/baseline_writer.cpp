#include "jpeg/baseline_writer.h"

#include "jpeg/coefficient_rows.h"
#include "jpeg/markers.h"
#include "jpeg/optimal_code.h"

namespace ofpipe {
namespace {

using File = std::vector<uint8_t>;

constexpr int kTableCount = 4;  // DC and AC of luma, then of chroma
constexpr int kLargestDcSize = 11, kLargestAcSize = 10;
constexpr int kEndOfBlock = 0x00, kSixteenZeros = 0xF0;

// Calls put(table, symbol, bits) for each symbol of the new scan. False if the old scans are
// damaged, or a value is too large.
template <class Put>
bool for_each_symbol(const ScanList& list, Put put) {
  bool fits = true;
  const auto put_value = [&](int table, int zeros, int value, int largest_size) {
    const int size = value ? 32 - __builtin_clz(std::abs(value)) : 0;
    fits &= size <= largest_size;
    if (fits) put(table, zeros << 4 | size, (value - (value < 0)) & all_ones(size));
  };
  int predictors[3] = {};
  const auto put_block = [&](int component, const int16_t* block) {
    const int dc_table = component == 0 ? 0 : 2, ac_table = dc_table + 1;
    put_value(dc_table, 0, block[0] - predictors[component], kLargestDcSize);
    predictors[component] = block[0];
    uint64_t places = 0;
    for (int k = 1; k < 64; ++k) places |= uint64_t{block[kNaturalOrder[k]] != 0} << k;
    int last = 0;
    for (; places; places &= places - 1) {
      const int k = __builtin_ctzll(places);
      for (; k - last > 16; last += 16) put(ac_table, kSixteenZeros, 0);
      put_value(ac_table, k - last - 1, block[kNaturalOrder[k]], kLargestAcSize);
      last = k;
    }
    if (last < 63) put(ac_table, kEndOfBlock, 0);
  };

  static constexpr int16_t kZeros[64] = {};
  const JpegFrame& frame = list.frame();
  CoefficientRows rows;
  rows.start(list, 0, frame.mcus_wide);
  for (int row = 0; row < frame.mcus_high; ++row) {
    if (!rows.read()) return false;
    for (int mcu = 0; mcu < frame.mcus_wide; ++mcu) {
      for (int c = 0; c < frame.component_count; ++c) {
        const int across = frame.components[c].across;
        for (int b = 0; b < across * frame.components[c].down; ++b) {
          put_block(c, rows.blocks(c).at(mcu * across + b % across, b / across));
        }
      }
      for (int c = frame.component_count; c < 3; ++c) put_block(c, kZeros);
    }
  }
  return fits && !rows.is_invalid();
}

class BitWriter {
 public:
  explicit BitWriter(File& file) : file_(file) {}

  void put(uint32_t bits, int count) {
    waiting_ = waiting_ << count | bits;
    for (count_ += count; count_ >= 8; count_ -= 8) {
      file_.push_back(static_cast<uint8_t>(waiting_ >> (count_ - 8)));
      if (file_.back() == 0xFF) file_.push_back(0);
    }
  }

  void fill_last_byte() { put(0x7F, 7); }

 private:
  File& file_;
  uint64_t waiting_ = 0;
  int count_ = 0;
};

void add_segment(File& file, int marker, Bytes body) {
  const size_t length = body.size + 2;
  for (const size_t byte : {size_t{0xFF}, static_cast<size_t>(marker), length >> 8, length}) {
    file.push_back(static_cast<uint8_t>(byte));
  }
  file.insert(file.end(), body.data, body.data + body.size);
}

void add_segment(File& file, int marker, const File& body) {
  add_segment(file, marker, Bytes{body.data(), body.size()});
}

// Without the stray bytes that some programs leave between the segments before the first scan.
// Empty for a file that is no JPEG.
File with_tidy_header(Bytes old) {
  SegmentReader reader(old);
  if (!reader.is_tidy()) return {};
  File file = {0xFF, kStartOfImage};
  for (Segment segment; reader.next(segment);) {
    add_segment(file, segment.marker, segment.body);
    if (segment.marker == kStartOfScan) break;
  }
  const Bytes rest = reader.rest();
  file.insert(file.end(), rest.data, rest.data + rest.size);
  return file;
}

bool stays_true(const Segment& metadata, bool was_gray) {
  // It points to further pictures, which are left behind.
  if (metadata.marker == kApp2 && metadata.starts_with("MPF\0")) return false;
  const bool names_colors = (metadata.marker == kApp2 && metadata.starts_with("ICC_PROFILE\0")) ||
                            (metadata.marker == kApp14 && metadata.starts_with("Adobe"));
  return !(was_gray && names_colors);
}

// Copies the quantizers and the metadata before the first scan. Gives the new frame's segment.
File copy_headers(Bytes old, bool was_gray, File& file) {
  File frame;
  SegmentReader reader(old);
  for (Segment segment; reader.next(segment) && segment.marker != kStartOfScan;) {
    const auto [marker, body] = segment;
    if (marker == kQuantizers || (is_metadata(marker) && stays_true(segment, was_gray))) {
      add_segment(file, marker, body);
    } else if (marker <= kProgressiveFrame) {
      frame.assign(body.data, body.data + body.size);
    }
  }
  if (!was_gray) return frame;
  const uint8_t quantizer = frame[8];
  return {8,         frame[1], frame[2], frame[3],  frame[4], 3,    1,        0x11,
          quantizer, 2,        0x11,     quantizer, 3,        0x11, quantizer};
}

}  // namespace

std::optional<File> as_baseline(const Kernels& kernels, Bytes given, size_t most_scans) {
  const File tidy = with_tidy_header(given);
  const Bytes old = {tidy.data(), tidy.size()};
  Header header;
  ScanList list;
  if (!parse_frame(old, header) || !list.assign(kernels, old, most_scans)) return {};
  std::vector<SymbolCounts> counts(kTableCount);
  const auto count = [&](int table, int symbol, int) { ++counts[table][symbol]; };
  if (!list.is_regular() || !for_each_symbol(list, count)) return {};
  const std::vector<OptimalCode> codes(counts.begin(), counts.end());

  File file = {0xFF, kStartOfImage}, tables;
  file.reserve(old.size + old.size / 4);
  const File frame = copy_headers(old, header.component_count == 1, file);
  add_segment(file, kBaselineFrame, frame);
  for (int table = 0; table < kTableCount; ++table) {
    tables.push_back(static_cast<uint8_t>(table % 2 << 4 | table / 2));
    tables.insert(tables.end(), codes[table].definition.begin(), codes[table].definition.end());
  }
  add_segment(file, kHuffmanTables, tables);
  add_segment(file, kStartOfScan,
              File{3, frame[6], 0x00, frame[9], 0x11, frame[12], 0x11, 0, 63, 0});

  BitWriter writer(file);
  for_each_symbol(list, [&](int table, int symbol, int bits) {
    const int size = symbol & 15;
    writer.put(codes[table].codes[symbol] << size | bits, codes[table].lengths[symbol] + size);
  });
  writer.fill_last_byte();
  file.push_back(0xFF), file.push_back(kEndOfImage);
  return file;
}

}  // namespace ofpipe
