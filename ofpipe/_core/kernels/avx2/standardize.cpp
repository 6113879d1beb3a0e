#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"
#include "memory.h"

namespace ofpipe::avx2 {
namespace {

constexpr int kGroup = 8;  // pixels, whose 24 bytes make three vectors

// How one of those vectors is made. Each half is shuffled out of 16 of the 24 bytes.
struct Third {
  ptrdiff_t starts[2];
  __m256i shuffle;
  __m256 mean, scale;
};

Third plan_third(int third, bool reversed, const Standardization& how) {
  Third plan = {{8, 8}, {}, {}, {}};
  int bytes[8];
  float mean[8], scale[8];
  for (int lane = 0; lane < 8; ++lane) {
    const int pixel = how.channels_last ? (8 * third + lane) / 3 : lane;
    const int channel = how.channels_last ? (8 * third + lane) % 3 : third;
    bytes[lane] = 3 * (reversed ? kGroup - 1 - pixel : pixel) + channel;
    mean[lane] = how.mean[channel], scale[lane] = how.scale[channel];
    if (bytes[lane] < plan.starts[lane / 4]) plan.starts[lane / 4] = bytes[lane];
  }
  for (int lane = 0; lane < 8; ++lane) bytes[lane] -= static_cast<int>(plan.starts[lane / 4]);
  plan.shuffle = _mm256_or_si256(load32(bytes), _mm256_set1_epi32(static_cast<int>(0x80808000u)));
  plan.mean = _mm256_loadu_ps(mean), plan.scale = _mm256_loadu_ps(scale);
  return plan;
}

}  // namespace

void standardize(const PixelGrid& image, const Selection& selection, const Standardization& how,
                 float* out) {
  const ptrdiff_t width = selection.width, first = selection.columns[0];
  const ptrdiff_t span = selection.columns[width - 1] - first, direction = span < 0 ? -1 : 1;
  if (image.channels != 3 || width < kGroup || span * direction != width - 1) {
    return portable::standardize(image, selection, how, out);
  }
  const Third thirds[3] = {plan_third(0, span < 0, how), plan_third(1, span < 0, how),
                           plan_third(2, span < 0, how)};
  const ptrdiff_t pixel_step = how.channels_last ? 3 : 1;
  const ptrdiff_t third_step = how.channels_last ? 8 : width * selection.height;
  const ptrdiff_t first_group = span < 0 ? first - (kGroup - 1) : first;
  const bool streams = how.past_cache && !how.channels_last &&
                       (reinterpret_cast<uintptr_t>(out) | 4 * width) % 64 == 0;
  for (int y = 0; y < selection.height; ++y, out += width * pixel_step) {
    const uint8_t* const row =
        image.pixels + 3 * (ptrdiff_t{selection.rows[y]} * image.width + first_group);
    prefetch(row, 3 * (2 * ptrdiff_t{image.width} - (span < 0 ? width : 0)), 3 * width);
    for (int third = 0; third < 3; ++third) {
      const Third plan = thirds[third];
      const auto write_group = [&](ptrdiff_t x) {
        const uint8_t* const group = row + 3 * direction * x;
        const __m256i bytes = load_halves(group + plan.starts[0], group + plan.starts[1]);
        const __m256 samples = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, plan.shuffle));
        const __m256 values = _mm256_mul_ps(_mm256_sub_ps(samples, plan.mean), plan.scale);
        float* const to = out + third * third_step + x * pixel_step;
        streams ? _mm256_stream_ps(to, values) : _mm256_storeu_ps(to, values);
      };
      for (ptrdiff_t x = 0; x < width - kGroup; x += kGroup) write_group(x);
      write_group(width - kGroup);  // may overlap the one before
    }
  }
}

}  // namespace ofpipe::avx2
