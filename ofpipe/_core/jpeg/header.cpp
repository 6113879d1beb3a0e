#include "jpeg/header.h"

#include <algorithm>

#include "jpeg/markers.h"

namespace ofpipe {

namespace {

constexpr int kMaxSide = 65500;  // libjpeg's limit

class Parser {
 public:
  explicit Parser(Header& header) : header_(header) {}

  bool segment(int marker, Bytes body) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
      case kProgressiveFrame:
        header_.is_progressive = marker == kProgressiveFrame;
        return frame(body);
      case kHuffmanTables:
        return for_each_huffman_table(
            body, [&](int slot, Bytes table) { header_.huffman[slot] = table; });
      case kQuantizers:
        return quantizers(body);
      case kRestartInterval:
        if (body.size != 2) return false;
        header_.restart_interval = big_endian16(body.data);
        return true;
      case kStartOfScan:
        return assign_quantizers() && scan(body) && is_gray_or_ycbcr() && lay_out_mcu();
      case kApp0:
        has_jfif_ |= body.size >= 14 && std::memcmp(body.data, "JFIF", 5) == 0;
        return true;
      case kApp1:
        header_.has_app1 = true;
        return true;
      case kApp14:
        if (body.size >= 12 && std::memcmp(body.data, "Adobe", 5) == 0) {
          adobe_transform_ = body.data[11];
        }
        return true;
      default:
        return is_metadata(marker);
    }
  }

 private:
  bool frame(Bytes body) {
    if (header_.component_count != 0 || body.size < 6 || body.data[0] != 8) return false;
    header_.height = big_endian16(body.data + 1);
    header_.width = big_endian16(body.data + 3);
    if (header_.height < 1 || header_.height > kMaxSide) return false;
    if (header_.width < 1 || header_.width > kMaxSide) return false;
    const size_t count = body.data[5];
    if ((count != 1 && count != 3) || body.size != 6 + 3 * count) return false;
    header_.component_count = static_cast<int>(count);
    for (size_t c = 0; c < count; ++c) {
      const uint8_t* entry = body.data + 6 + 3 * c;
      const int wide = entry[1] >> 4, high = entry[1] & 15;
      if (wide < 1 || wide > 4 || high < 1 || high > 4 || entry[2] > 3) return false;
      ids_[c] = entry[0];
      quantizer_slots_[c] = entry[2];
      // A lone component is not interleaved: its MCU is one block, whatever it declares.
      header_.components[c].blocks_wide = count == 1 ? 1 : wide;
      header_.components[c].blocks_high = count == 1 ? 1 : high;
    }
    return count == 1 || (ids_[0] != ids_[1] && ids_[0] != ids_[2] && ids_[1] != ids_[2]);
  }

  bool quantizers(Bytes body) {
    for (size_t at = 0; at < body.size; at += 65) {
      // A slot above 3 also covers 16-bit tables, whose products overflow the kernels.
      if (body.size - at < 65 || body.data[at] > 3) return false;
      quantizers_[body.data[at]] = body.data + at + 1;
    }
    return true;
  }

  bool assign_quantizers() {
    for (int c = 0; c < header_.component_count; ++c) {
      const uint8_t* const quantizer = quantizers_[quantizer_slots_[c]];
      if (!quantizer) return false;
      for (int i = 0; i < 64; ++i) header_.components[c].quantizer[kNaturalOrder[i]] = quantizer[i];
    }
    return header_.component_count > 0;
  }

  bool scan(Bytes body) {
    const size_t count = static_cast<size_t>(header_.component_count);
    header_.has_several_scans = header_.is_progressive || (body.size > 0 && body.data[0] < count);
    if (header_.has_several_scans) return true;  // ScanList reads those
    if (body.size != 4 + 2 * count || body.data[0] != count) return false;
    for (size_t c = 0; c < count; ++c) {
      const uint8_t* entry = body.data + 1 + 2 * c;
      const int dc = entry[1] >> 4, ac = entry[1] & 15;
      if (entry[0] != ids_[c] || dc > 3 || ac > 3) return false;
      if (!header_.huffman[dc].data || !header_.huffman[4 + ac].data) return false;
      header_.components[c].dc_slot = dc;
      header_.components[c].ac_slot = 4 + ac;
    }
    return true;
  }

  // JPEG does not name its colour space; these are the hints that libjpeg goes by, in its order.
  bool is_gray_or_ycbcr() const {
    if (header_.component_count == 1 || has_jfif_) return true;
    if (adobe_transform_ >= 0) return adobe_transform_ == 1;
    return std::memcmp(ids_, "RGB", 3) != 0;
  }

  bool lay_out_mcu() {
    const Component& luma = header_.components[0];
    if (header_.component_count == 3) {
      const Component &cb = header_.components[1], &cr = header_.components[2];
      if (cb.blocks_wide != cr.blocks_wide || cb.blocks_high != cr.blocks_high) return false;
      header_.chroma_shift_x = luma.blocks_wide != cb.blocks_wide;
      header_.chroma_shift_y = luma.blocks_high != cb.blocks_high;
      if (luma.blocks_wide != cb.blocks_wide << header_.chroma_shift_x) return false;
      if (luma.blocks_high != cb.blocks_high << header_.chroma_shift_y) return false;
    }
    header_.mcus_wide = ceil_div(header_.width, 8 * luma.blocks_wide);
    header_.mcus_high = ceil_div(header_.height, 8 * luma.blocks_high);
    for (uint8_t c = 0; c < header_.component_count; ++c) {
      for (uint8_t row = 0; row < header_.components[c].blocks_high; ++row) {
        for (uint8_t column = 0; column < header_.components[c].blocks_wide; ++column) {
          if (header_.blocks_per_mcu == kMaxBlocksPerMcu) return false;
          header_.blocks[header_.blocks_per_mcu++] = {c, column, row};
        }
      }
    }
    return true;
  }

  Header& header_;
  const uint8_t* quantizers_[4] = {};
  uint8_t ids_[3] = {}, quantizer_slots_[3] = {};
  bool has_jfif_ = false;
  int adobe_transform_ = -1;
};

}  // namespace

Rect Header::mcus_around(Rect window) const {
  const int mcu_width = components[0].mcu_width(), mcu_height = components[0].mcu_height();
  // A pixel blends with the chroma sample of the pixel beside it.
  const int x = std::max(window.x - chroma_shift_x, 0) / mcu_width;
  const int y = std::max(window.y - chroma_shift_y, 0) / mcu_height;
  const int right = std::min(window.x + window.width + chroma_shift_x, width);
  const int bottom = std::min(window.y + window.height + chroma_shift_y, height);
  return {x, y, ceil_div(right, mcu_width) - x, ceil_div(bottom, mcu_height) - y};
}

bool parse_frame(Bytes file, Header& header) {
  header = Header();
  Parser parser(header);
  SegmentReader reader(file);
  for (Segment segment; reader.is_tidy() && reader.next(segment);) {
    if (!reader.is_tidy() || !parser.segment(segment.marker, segment.body)) return false;
    if (segment.marker == kStartOfScan) {
      header.scan = reader.rest();
      return true;
    }
  }
  return false;
}

}  // namespace ofpipe
