#include <cstdlib>

#include "kernels/levels.h"

namespace ofpipe::portable {
namespace {

int paeth(int left, int up, int corner) {
  const int to_left = std::abs(up - corner), to_up = std::abs(left - corner);
  const int to_corner = std::abs(left + up - 2 * corner);
  return to_left <= to_up && to_left <= to_corner ? left : to_up <= to_corner ? up : corner;
}

int predicted(int filter, int left, int up, int corner) {
  if (filter == FilteredStrip::kPaeth) return paeth(left, up, corner);
  if (filter == FilteredStrip::kAverage) return (left + up) / 2;
  return filter == FilteredStrip::kUp ? up : filter == FilteredStrip::kSub ? left : 0;
}

}  // namespace

void unfilter(const FilteredStrip& strip) {
  const uint8_t* above = strip.above;
  for (int y = 0; y < strip.rows; ++y) {
    const uint8_t* const in = strip.in + y * strip.in_pitch;
    uint8_t* const out = strip.out + y * strip.out_pitch;
    for (int i = 0, back = -strip.pixel_size; i < strip.size; ++i, ++back) {
      const int left = back < 0 ? 0 : out[back], corner = back < 0 ? 0 : above[back];
      out[i] = static_cast<uint8_t>(in[1 + i] + predicted(in[0], left, above[i], corner));
    }
    above = out;
  }
}

void deinterleave(const uint8_t* in, int pixel_size, int sample_size, int count, int planes,
                  uint8_t* const* out) {
  for (int c = 0; c < planes; ++c) {
    for (int i = 0; i < count; ++i) out[c][i] = in[i * pixel_size + c * sample_size];
  }
}

}  // namespace ofpipe::portable
