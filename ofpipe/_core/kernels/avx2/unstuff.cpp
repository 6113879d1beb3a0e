#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {

// Steps of 64 bytes, whose loads wait for nothing. Most hold no 0xFF or one, so the first is dealt
// with whether it is there or not, by copying what follows it once more.
void unstuff(const uint8_t*& source, const uint8_t* end, uint8_t*& target) {
  const uint8_t* in = source;
  uint8_t* out = target;
  const auto equal_to = [](int value, const uint8_t* bytes) {
    const auto half = [&](int at) -> uint32_t {
      return _mm256_movemask_epi8(_mm256_cmpeq_epi8(load32(bytes + at), _mm256_set1_epi8(value)));
    };
    return half(0) | uint64_t{half(32)} << 32;
  };
  const auto copy = [](const uint8_t* from, uint8_t* to) {
    store32(to, load32(from)), store32(to + 32, load32(from + 32));
  };
  uint64_t after_escape = 0;  // 1 if the step's first byte is a stuffed zero
  for (; end - in > 130; in += 64, out += 64) {
    const uint64_t escapes = equal_to(-1, in);
    if (escapes & ~equal_to(0, in + 1)) break;
    uint64_t zeros = escapes << 1 | after_escape;
    after_escape = escapes >> 63;
    copy(in, out);
    do {
      const uint64_t zero = _tzcnt_u64(zeros);
      copy(in + zero + 1, out + zero);
      out -= zeros != 0;
      zeros = _blsr_u64(zeros);
    } while (zeros);
  }
  source = in + after_escape, target = out;
  portable::unstuff(source, end, target);
}

}  // namespace ofpipe::avx2
