#include "shared/idct.h"

#include <cstring>

#include "kernels/levels.h"

namespace ofpipe::portable {

void inverse_dct(const BlockRun* runs, int count) {
  for (const BlockRun* run = runs; run < runs + count; ++run) {
    for (int block = 0; block < run->count; ++block) {
      int16_t* const coefficients = run->coefficients + block * run->coefficient_step;
      uint8_t* const out = run->out + block * run->out_step;
      uint8_t samples[64];
      dct::invert(coefficients, run->quantizer, samples);
      std::fill_n(coefficients, 64, 0);
      for (int y = 0; y < 8; ++y) std::memcpy(out + y * run->out_stride, samples + 8 * y, 8);
    }
  }
}

}  // namespace ofpipe::portable
