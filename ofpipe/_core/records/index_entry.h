// The start of an index entry. docs/formats.md gives the stored form.
#pragma once

#include <cstdint>

namespace ofpipe {

constexpr int64_t kLengthField = 8;  // before each record's message

struct IndexEntry {
  static constexpr int64_t kBareSize = 36;        // this and its checksum, with no seek points
  static constexpr int64_t kSealed = 0x48674BC7;  // the checksum of bytes that end in their own

  uint32_t checksum, feature_start, image_start, image_end, width, height;
  uint16_t orientation, label_kind;
  int32_t label;

  // Even under a right checksum an entry may hold anything.
  bool places_image_in(int64_t record_size) const {
    return kLengthField <= feature_start && feature_start <= image_start &&
           image_start < image_end && image_end <= record_size;
  }

  bool describes_image(uint64_t most_pixels) const {
    const uint64_t pixels = uint64_t{width} * height;
    return pixels > 0 && pixels <= most_pixels && orientation >= 1 && orientation <= 8;
  }
};

static_assert(sizeof(IndexEntry) + 4 == IndexEntry::kBareSize);

}  // namespace ofpipe
