// Any scan that the walk passes decodes, to the same pixels with many seek points or with one.
#include "harness.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

namespace {

void compare_walks(const Header& header, int stride) {
  static HuffmanTables tables;
  static ScanBits scan;
  static ScanWalker in_order;
  static SplitWalker split;
  tables.assign(header), scan.assign(portable_kernels(), header.scan);
  std::vector<uint64_t> points, expected;
  if (!split.walk(header, tables, scan, stride, points)) return;
  check(in_order.walk_in_order(header, tables, scan, stride, expected) == Status::kOk,
        "a split walk passes only whole scans");
  check(points == expected, "both walks give the same seek points");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Choices choose(data, size);
  const auto seed = choose.bytes(kRequestBytes), file = choose.rest();
  Header header;
  std::vector<uint64_t> points;
  if (!parse_header(bytes_of(file), header) || !decoder().open(portable_kernels(), bytes_of(file)))
    return 0;
  compare_walks(header, 1 + size % 5);
  if (decoder().find_seek_points(1 + size % 40, points) != Status::kOk || !is_small(header))
    return 0;
  const AnyCrop request(seed, header);
  const auto pixels = request.decode(bytes_of(file), bytes_of(points));
  check(!pixels.empty(), "a scan that was passed decodes");
  if (header.mcu_count() * header.mcus_high < 4000) {  // from the top, each row walks all before it
    points.resize(1);
    check(request.decode(bytes_of(file), bytes_of(points)) == pixels,
          "seek points change no pixel");
  }
  return 0;
}
