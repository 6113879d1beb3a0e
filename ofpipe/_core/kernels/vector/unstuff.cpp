#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {

// Steps of 64 bytes, whose loads wait for nothing. Most hold no 0xFF or one, so the first is dealt
// with whether it is there or not, by copying what follows it once more.
void unstuff(const uint8_t*& source, const uint8_t* end, uint8_t*& target) {
  const uint8_t* in = source;
  uint8_t* out = target;
  const auto equal_to = [](uint8_t value, const uint8_t* bytes) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += kBytes) bits |= bits_of(I8(load<U8>(bytes + i) == value)) << i;
    return bits;
  };
  const auto copy = [](const uint8_t* from, uint8_t* to) {
    for (int i = 0; i < 64; i += kBytes) store(to + i, load<U8>(from + i));
  };
  uint64_t after_escape = 0;  // 1 if the step's first byte is a stuffed zero
  for (; end - in > 130; in += 64) {
    const uint64_t escapes = equal_to(0xFF, in);
    if (escapes & ~equal_to(0, in + 1)) break;
    uint64_t zeros = escapes << 1 | after_escape;
    after_escape = escapes >> 63;
    copy(in, out);
    do {
      const uint64_t zero = __builtin_ctzll(zeros | uint64_t{1} << 63) + (zeros == 0);
      copy(in + zero + 1, out + zero);
      out -= zeros != 0;
      zeros &= zeros - 1;
    } while (zeros);
    out += 64;
  }
  source = in + after_escape, target = out;
  portable::unstuff(source, end, target);
}

}  // namespace ofpipe::OFPIPE_LEVEL
