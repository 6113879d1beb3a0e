// The markers of a JPEG file, up to its first scan.
#pragma once

#include "memory.h"
#include "shared/huffman_codes.h"

namespace ofpipe {

constexpr int kHuffmanSlots = 8;  // four DC tables, then four AC tables

constexpr bool is_dc(int slot) { return slot < kHuffmanSlots / 2; }

struct Component {
  int blocks_wide = 1, blocks_high = 1;   // in one MCU
  int block_width = 8, block_height = 8;  // in decoded samples; see reduction.h
  int dc_slot = 0, ac_slot = 0;
  alignas(16) int16_t quantizer[64] = {};  // in natural order

  int mcu_width() const { return blocks_wide * block_width; }
  int mcu_height() const { return blocks_high * block_height; }
};

struct McuBlock {
  uint8_t component, column, row;
};

struct Header {
  int width = 0, height = 0;
  int component_count = 0;
  Component components[3];
  int chroma_shift_x = 0, chroma_shift_y = 0;  // 1 where chroma has half the samples
  int mcus_wide = 0, mcus_high = 0;
  int blocks_per_mcu = 0;
  McuBlock blocks[kMaxBlocksPerMcu] = {};
  int restart_interval = 0;      // in MCUs; 0 for none
  Bytes huffman[kHuffmanSlots];  // 16 counts, then the symbols
  bool has_app1 = false;         // where EXIF and XMP keep an orientation
  bool is_progressive = false;
  bool has_several_scans = false;  // then the Huffman tables and the restart interval may change
  Bytes scan;                      // from the first entropy-coded byte to the end of the file

  int mcu_count() const { return mcus_wide * mcus_high; }

  // Those that the pixels of a window in the image are made from.
  Rect mcus_around(Rect window) const;
};

// True for Huffman-coded 8-bit gray or YCbCr, with chroma at full or half resolution. Everything
// else, malformed headers included, is left to Pillow.
bool parse_frame(Bytes file, Header& header);

// Of those, the files with one sequential scan, which can have seek points.
inline bool parse_header(Bytes file, Header& header) {
  return parse_frame(file, header) && !header.has_several_scans;
}

}  // namespace ofpipe
