#include "records/features.h"

#include <algorithm>

namespace ofpipe {
namespace {

constexpr int kLongestInteger = 10, kLongestLength = 5;  // in bytes, as varints

constexpr uint8_t tag_of(int field) { return static_cast<uint8_t>(field << 3 | 2); }

Bytes take(Bytes& from, size_t size) {
  const Bytes taken = {from.data, size};
  from = {from.data + size, from.size - size};
  return taken;
}

bool take_varint(Bytes& from, int longest, uint64_t& value) {
  value = 0;
  for (int i = 0; i < longest && from.size > 0; ++i) {
    const uint8_t byte = *take(from, 1).data;
    value |= uint64_t{byte & 0x7Fu} << 7 * i;
    if (byte < 0x80) return i < kLongestInteger - 1 || byte <= 1;
  }
  return false;
}

// A length-delimited field with this number.
bool take_field(Bytes& from, int field, Bytes& body) {
  uint64_t length;
  if (from.size == 0 || *take(from, 1).data != tag_of(field)) return false;
  if (!take_varint(from, kLongestLength, length) || length > from.size) return false;
  body = take(from, length);
  return true;
}

bool read_list(Bytes list, Feature& feature) {
  if (feature.kind == Kind::kBytes) {
    feature.encoded = list;
    for (Bytes value; list.size > 0; ++feature.count) {
      if (!take_field(list, 1, value)) return false;
    }
    return true;
  }
  if (list.size == 0) return true;
  if (!take_field(list, 1, feature.encoded) || list.size > 0) return false;
  Bytes packed = feature.encoded;
  if (feature.kind == Kind::kFloat || feature.kind == Kind::kDouble) {
    feature.count = packed.size / number_size(feature.kind);
    return packed.size % number_size(feature.kind) == 0;
  }
  for (uint64_t value; packed.size > 0; ++feature.count) {
    if (!take_varint(packed, kLongestInteger, value)) return false;
  }
  return true;
}

bool read_feature(Bytes body, Feature& feature) {
  feature = {Kind::kNone, 0, {}};
  if (body.size == 0) return true;
  const int field = body.data[0] >> 3;
  Bytes list;
  if (field < 1 || field > 5 || !take_field(body, field, list) || body.size > 0) return false;
  feature.kind = static_cast<Kind>(field);
  return read_list(list, feature);
}

}  // namespace

bool find_features(Bytes message, const std::string_view* keys, size_t key_count, Feature* found) {
  std::fill_n(found, key_count, Feature());
  while (message.size > 0) {
    Bytes entry, key, body;
    Feature feature;
    if (!take_field(message, 1, entry) || !take_field(entry, 1, key) ||
        !take_field(entry, 2, body) || entry.size > 0 || !read_feature(body, feature)) {
      return false;
    }
    const std::string_view name(reinterpret_cast<const char*>(key.data), key.size);
    for (size_t i = 0; i < key_count; ++i) {
      if (name == keys[i]) found[i] = feature;  // the last of several wins, as in any map
    }
  }
  return true;
}

int64_t start_of_feature(Bytes message, size_t end) {
  Bytes rest = message, entry;
  for (size_t start = 0; take_field(rest, 1, entry); start = message.size - rest.size) {
    if (message.size - rest.size == end) return static_cast<int64_t>(start);
  }
  return -1;
}

Bytes take_bytes_value(Bytes& encoded) {
  Bytes value;
  take_field(encoded, 1, value);
  return value;
}

uint8_t* copy_numbers(const Feature& feature, uint8_t* out) {
  Bytes packed = feature.encoded;
  if (feature.kind == Kind::kFloat || feature.kind == Kind::kDouble) {
    return std::copy_n(packed.data, packed.size, out);
  }
  for (size_t i = 0; i < feature.count; ++i, out += sizeof(int64_t)) {
    uint64_t bits;
    take_varint(packed, kLongestInteger, bits);
    const int64_t value =
        feature.kind == Kind::kInt32 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
    std::memcpy(out, &value, sizeof value);
  }
  return out;
}

}  // namespace ofpipe
