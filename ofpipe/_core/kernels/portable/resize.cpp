#include "kernels/levels.h"
#include "memory.h"
#include "pixels/filter.h"

namespace ofpipe::portable {
namespace {

// Weights are zero past an output's own taps, so all take the same number: a loop of varying length
// would be mispredicted. With a kTaps of 0, that number is no constant.
template <int kTaps>
void resize_plane(const Filter filter, const uint8_t* in, uint8_t* out) {
  const int taps = kTaps ? kTaps : filter.max_taps;
  for (int start = 0; start < filter.outputs; start += Filter::kGroup) {
    int sums[Filter::kGroup];
    for (int i = 0; i < Filter::kGroup; ++i) {
      const uint8_t* const samples = in + filter.first[start + i];
      const int32_t* const weights = filter.weights + ptrdiff_t{start + i} * filter.row_size;
      int sum = 0;
      for (int t = 0; t < taps; ++t) sum += samples[t] * weights[t];
      sums[i] = sum;
    }
    for (int i = 0; i < Filter::kGroup; ++i) out[start + i] = to_sample(sums[i]);
  }
}

// A fixed width lets the compiler use whatever vectors it has.
void blend_run(const RowBlend blend, ptrdiff_t x, uint8_t* out) {
  int sums[kStreamedRun] = {};
  for (int t = 0; t < blend.taps; ++t) {
    for (int i = 0; i < kStreamedRun; ++i) sums[i] += blend.rows[t][x + i] * blend.weights[t];
  }
  for (int i = 0; i < kStreamedRun; ++i) out[i] = to_sample(sums[i]);
}

}  // namespace

void resize_row(const Filter& filter, const uint8_t* const* in, int planes, uint8_t* const* out) {
  constexpr decltype(&resize_plane<2>) kByTaps[] = {resize_plane<1>, resize_plane<2>,
                                                    resize_plane<3>, resize_plane<4>,
                                                    resize_plane<5>, resize_plane<6>};
  const auto resize = filter.max_taps <= 6 ? kByTaps[filter.max_taps - 1] : resize_plane<0>;
  for (int plane = 0; plane < planes; ++plane) resize(filter, in[plane], out[plane]);
}

void blend_rows(const RowBlend& blend, int count, uint8_t* out) {
  for (int x = 0; x < count; x += kStreamedRun) blend_run(blend, x, out + x);
}

void blend_and_stream(const RowBlend& blend, int count, const ChannelTarget* targets, int channels,
                      Element element) {
  for (const ChannelTarget* target = targets; target < targets + channels; ++target) {
    for (int x = 0; x < count; x += kStreamedRun) {
      uint8_t samples[kStreamedRun];
      blend_run(blend, target->start + x, samples);
      normalize(samples, kStreamedRun, *target->values, element, false,
                target->out + x * element_size(element));
    }
  }
}

}  // namespace ofpipe::portable
