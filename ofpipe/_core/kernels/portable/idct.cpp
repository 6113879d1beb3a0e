#include "shared/idct.h"

#include <cstring>

#include "kernels/levels.h"

namespace ofpipe::portable {

void inverse_dct(const BlockRun& blocks) {
  for (int block = 0; block < blocks.count; ++block) {
    const int16_t* const coefficients = blocks.coefficients + block * blocks.coefficient_step;
    uint8_t* const out = blocks.out + block * blocks.out_step;
    uint8_t samples[64];
    dct::invert(coefficients, blocks.quantizer, samples);
    for (int y = 0; y < 8; ++y) std::memcpy(out + y * blocks.out_stride, samples + 8 * y, 8);
  }
}

}  // namespace ofpipe::portable
