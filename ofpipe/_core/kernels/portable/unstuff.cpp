#include <cstring>

#include "kernels/levels.h"

namespace ofpipe::portable {

void unstuff(const uint8_t*& in, const uint8_t* end, uint8_t*& out) {
  while (in < end) {
    const auto* const escape = static_cast<const uint8_t*>(std::memchr(in, 0xFF, end - in));
    const size_t plain = (escape ? escape : end) - in;
    std::memcpy(out, in, plain);
    in += plain, out += plain;
    if (end - in < 2 || in[1] != 0) return;
    in += 2, *out++ = 0xFF;
  }
}

}  // namespace ofpipe::portable
