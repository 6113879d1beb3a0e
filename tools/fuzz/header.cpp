// JPEG headers, the Huffman tables built from them, and the check of all kinds of scans.
#include "harness.h"
#include "jpeg/coefficient_rows.h"

using namespace ofpipe;
using fuzz::check;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static HuffmanTables tables;
  fuzz::at_every_level([&](const Kernels& kernels) {
    return std::vector<uint8_t>{static_cast<uint8_t>(check_scans(kernels, {data, size}, 256))};
  });
  Header header;
  if (!parse_header({data, size}, header)) return 0;
  check(header.scan.data >= data && header.scan.data + header.scan.size == data + size,
        "scan in file");
  check(header.mcus_wide * 8 * header.components[0].blocks_wide >= header.width,
        "MCUs cover width");
  check(header.mcus_high * 8 * header.components[0].blocks_high >= header.height,
        "MCUs cover height");
  if (!tables.assign(header)) return 0;
  fuzz::at_every_level([&](const Kernels&) {
    std::vector<uint8_t> lengths;
    for (size_t at = 0; at + 8 <= size && at < 200; ++at) {
      const Component& component = header.components[at % header.component_count];
      const Symbol symbol = tables.decode(at % 2 ? component.ac_slot : component.dc_slot,
                                          peek_bits(data, 8 * (size - 8 - at)));
      if (symbol.bits != Symbol::kUnknown) {
        check(symbol.bits >= 1 && symbol.bits <= 31, "a symbol stays within the padding's bounds");
        check(symbol.advance >= 1 && symbol.advance <= 64, "a symbol advances, by a block at most");
      }
      lengths.push_back(static_cast<uint8_t>(symbol.bits));
    }
    return lengths;
  });
  return 0;
}
