#include "jpeg/scan_bits.h"

namespace ofpipe {

void ScanBits::assign(Bytes scan) {
  uint8_t* const out = scratch_.reserve(scan.size + kPadding);
  size_t written = 0;
  restarts_.clear();
  const uint8_t* const end = scan.data + scan.size;
  for (const uint8_t* in = scan.data; in < end;) {
    const auto* escape = static_cast<const uint8_t*>(std::memchr(in, 0xFF, end - in));
    const size_t plain = (escape ? escape : end) - in;
    std::memcpy(out + written, in, plain);
    written += plain;
    in += plain;
    while (in < end && *in == 0xFF) ++in;
    if (in == end) break;
    const int code = *in++;
    if (code == 0) {
      out[written++] = 0xFF;
    } else if (code >= 0xD0 && code <= 0xD7) {
      restarts_.push_back({8 * written, code & 7});
    } else {
      break;
    }
  }
  std::memset(out + written, 0, kPadding);
  data_ = out;
  bit_count_ = 8 * written;
}

}  // namespace ofpipe
