#include "jpeg/scan_bits.h"

namespace ofpipe {

void ScanBits::assign(const Kernels& kernels, Bytes scan) {
  uint8_t* const start = scratch_.reserve(scan.size + kPadding);
  uint8_t* out = start;
  restarts_.clear();
  const uint8_t* const end = scan.data + scan.size;
  for (const uint8_t* in = scan.data; in < end;) {
    kernels.unstuff(in, end, out);
    while (in < end && *in == 0xFF) ++in;
    if (in == end) break;
    const int code = *in++;
    if (code == 0) {
      *out++ = 0xFF;
    } else if (code >= 0xD0 && code <= 0xD7) {
      restarts_.push_back({size_t{8} * (out - start), code & 7});
    } else {
      break;
    }
  }
  std::memset(out, 0, kPadding);
  data_ = start;
  bit_count_ = size_t{8} * (out - start);
}

}  // namespace ofpipe
