#include "jpeg/scan_bits.h"

namespace ofpipe {

void ScanBits::clear(size_t size) {
  data_ = scratch_.reserve(size + kPadding);
  bit_count_ = 0;
  restarts_.clear();
}

const uint8_t* ScanBits::append(const Kernels& kernels, Bytes scan) {
  uint8_t* out = data_ + bit_count_ / 8;
  const uint8_t *in = scan.data, *const end = scan.data + scan.size;
  while (in < end) {
    kernels.unstuff(in, end, out);
    while (in < end && *in == 0xFF) ++in;
    if (in == end) break;
    const int code = *in++;
    if (code == 0) {
      *out++ = 0xFF;
    } else if (code >= 0xD0 && code <= 0xD7) {
      restarts_.push_back({size_t{8} * (out - data_), code & 7});
    } else {
      in -= 2;
      break;
    }
  }
  std::memset(out, 0, kPadding);
  bit_count_ = size_t{8} * (out - data_);
  return marker_ = in;
}

}  // namespace ofpipe
