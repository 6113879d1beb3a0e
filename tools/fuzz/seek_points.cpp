// Seek points and crops that lie, on scans that nobody has checked.
#include "harness.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Choices choose(data, size);
  const auto seed = choose.bytes(kRequestBytes), noise = choose.bytes(16), file = choose.rest();
  Choices lie(noise.data(), noise.size());
  Header header;
  if (!parse_header(bytes_of(file), header) || !is_small(header)) return 0;
  if (!decoder().open(portable_kernels(), bytes_of(file))) return 0;
  // Starting from the points that the walk reached makes lies that are hard to notice.
  std::vector<uint64_t> points;
  decoder().find_seek_points(1 + lie.below(64), points);
  if (lie.below(2)) points.resize(lie.below(80), points.empty() ? 0 : points.back());
  for (int lies = lie.below(4); lies > 0 && !points.empty(); --lies) {
    const int point = lie.below(static_cast<int>(points.size()));
    points[point] ^= uint64_t{1} << lie.below(64);
  }
  if (points.size() * 4000 < static_cast<size_t>(header.mcu_count()) * header.mcus_high) return 0;
  AnyCrop request(seed, header);
  if (lie.below(8) == 0) {
    int32_t* const numbers[] = {&request.crop.x,          &request.crop.y,    &request.crop.width,
                                &request.crop.height,     &request.crop.left, &request.crop.top,
                                &request.crop.orientation};
    int32_t& number = *numbers[lie.below(7)];
    number ^= static_cast<int32_t>(1u << lie.below(32));
  }
  request.decode(bytes_of(file), bytes_of(points));
  return 0;
}
