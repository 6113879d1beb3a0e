// The features of an OFRecord message (proto/ofrecord.proto), found without copying them.
//
// It takes only the encoding that protobuf's own writers give. All else, valid or not, is left to
// the protobuf package, which is the reference.
#pragma once

#include <string_view>

#include "memory.h"

namespace ofpipe {

// The field numbers of the message Feature, and two cases that have none.
enum class Kind : int64_t {
  kAbsent = -1,
  kNone = 0,
  kBytes = 1,
  kFloat = 2,
  kDouble = 3,
  kInt32 = 4,
  kInt64 = 5
};

struct Feature {
  Kind kind = Kind::kAbsent;
  size_t count = 0;
  Bytes encoded;  // packed numbers, or the fields that hold the bytes values
};

// Sets found[i] to the feature called keys[i]. False if the message is left to protobuf.
bool find_features(Bytes message, const std::string_view* keys, size_t key_count, Feature* found);

// Where the map entry starts that ends at `end`, or -1 if none does.
int64_t start_of_feature(Bytes message, size_t end);

// These take a feature that find_features gave, or what is left of its `encoded`.
Bytes take_bytes_value(Bytes& encoded);
// Integers become int64. Returns the end of what it wrote.
uint8_t* copy_numbers(const Feature& feature, uint8_t* out);

constexpr size_t number_size(Kind kind) { return kind == Kind::kFloat ? 4 : 8; }

}  // namespace ofpipe
