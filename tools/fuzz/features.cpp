// The features of a record. tools/fuzz/parsers.py holds the same parser against protobuf's.
#include "records/features.h"

#include "harness.h"

using namespace ofpipe;
using fuzz::check;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static constexpr std::string_view kKeys[] = {"encoded", "class/label", "filename",
                                               "object/bbox/xmin", ""};
  Feature found[std::size(kKeys)];
  fuzz::Choices choose(data, size);
  choose.bytes(44);  // which the replay overwrites
  const std::vector<uint8_t> message = choose.rest();
  if (!find_features(fuzz::bytes_of(message), kKeys, std::size(kKeys), found)) return 0;
  fuzz::at_every_level([&](const Kernels&) {
    std::vector<uint8_t> all;
    for (Feature feature : found) {
      check(feature.count <= feature.encoded.size, "each value takes a byte or more");
      std::vector<uint8_t> values;
      if (feature.kind == Kind::kBytes) {
        for (size_t i = 0; i < feature.count; ++i) {
          const Bytes value = take_bytes_value(feature.encoded);
          values.insert(values.end(), value.data, value.data + value.size);
        }
        check(feature.encoded.size == 0, "the count is that of the values");
      } else {
        values.resize(feature.count * number_size(feature.kind));
        check(copy_numbers(feature, values.data()) == values.data() + values.size(), "numbers fit");
      }
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  });
  return 0;
}
