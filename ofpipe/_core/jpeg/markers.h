// The segments that a JPEG file is made of.
#pragma once

#include "memory.h"

namespace ofpipe {

enum Marker {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kLastFrame = 0xCF,
  kFirstRestart = 0xD0,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantizers = 0xDB,
  kRestartInterval = 0xDD,
  kApp0 = 0xE0,
  kApp1 = 0xE1,
  kApp2 = 0xE2,
  kApp14 = 0xEE,
  kApp15 = 0xEF,
  kComment = 0xFE,
};

inline int big_endian16(const uint8_t* bytes) { return bytes[0] << 8 | bytes[1]; }

// EXIF, colour profiles, comments and the like.
inline bool is_metadata(int marker) {
  return marker == kComment || (marker >= kApp0 && marker <= kApp15);
}

struct Segment {
  int marker;
  Bytes body;  // after the length

  template <size_t kSize>
  bool starts_with(const char (&name)[kSize]) const {
    return body.size >= kSize - 1 && std::memcmp(body.data, name, kSize - 1) == 0;
  }
};

// Of the first picture in a file.
class SegmentReader {
 public:
  explicit SegmentReader(Bytes file) : at_(file.data), end_(file.data + file.size) {
    is_tidy_ = file.size >= 2 && at_[0] == 0xFF && at_[1] == kStartOfImage;
    if (is_tidy_) at_ += 2;
  }

  // False at the end of the picture or of the file.
  bool next(Segment& segment) {
    for (; end_ - at_ >= 2; ++at_) {
      const int marker = at_[1];
      if (at_[0] == 0xFF && marker == 0xFF) continue;  // a fill byte
      if (at_[0] != 0xFF || marker <= 1 || (marker >= kFirstRestart && marker <= kStartOfImage)) {
        is_tidy_ = false;
        continue;
      }
      if (marker == kEndOfImage) return false;
      if (end_ - at_ < 4 || big_endian16(at_ + 2) > end_ - at_ - 2) return is_tidy_ = false;
      const int size = big_endian16(at_ + 2) - 2;
      is_tidy_ &= size >= 0;
      segment = {marker, {at_ + 4, static_cast<size_t>(size < 0 ? 0 : size)}};
      at_ = segment.body.data + segment.body.size;
      return true;
    }
    return false;
  }

  // What follows the last segment: after a scan's header, its data.
  Bytes rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }
  void skip_to(const uint8_t* place) { at_ = place; }

  // False once it has passed over stray bytes, as libjpeg does, or has met a cut segment.
  bool is_tidy() const { return is_tidy_; }

 private:
  const uint8_t *at_, *end_;
  bool is_tidy_;
};

// Calls take(slot, definition) for each table of a DHT segment. False if the segment is malformed.
template <class Take>
bool for_each_huffman_table(Bytes body, Take take) {
  for (size_t at = 0; at < body.size;) {
    if (body.size - at < 17) return false;
    const int is_ac = body.data[at] >> 4, number = body.data[at] & 15;
    size_t symbols = 0;
    for (size_t length = 1; length <= 16; ++length) symbols += body.data[at + length];
    if (is_ac > 1 || number > 3 || symbols > 256 || body.size - at - 17 < symbols) return false;
    take(4 * is_ac + number, Bytes{body.data + at + 1, 16 + symbols});
    at += 17 + symbols;
  }
  return true;
}

}  // namespace ofpipe
