#include "kernels/vector/vectors.h"
#include "memory.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr int kPixelGroup = 8;  // at least a part's worth of bytes
constexpr int kPerThird = kPixelGroup / kInts;

// How one vector of a group's floats is made. Each part is shuffled out of 16 of the group's bytes.
struct VectorPlan {
  ptrdiff_t starts[kParts];
  U32 order;
  F32 mean, scale;
};

VectorPlan plan_vector(int number, bool reversed, const Standardization& how) {
  VectorPlan plan = {};
  for (ptrdiff_t& start : plan.starts) start = 3 * kPixelGroup - 16;
  int bytes[kInts];
  for (int lane = 0; lane < kInts; ++lane) {
    const int i = number * kInts + lane;
    const int pixel = how.channels_last ? i / 3 : i % kPixelGroup;
    const int channel = how.channels_last ? i % 3 : i / kPixelGroup;
    bytes[lane] = 3 * (reversed ? kPixelGroup - 1 - pixel : pixel) + channel;
    plan.mean[lane] = how.mean[channel], plan.scale[lane] = how.scale[channel];
    if (bytes[lane] < plan.starts[lane / 4]) plan.starts[lane / 4] = bytes[lane];
  }
  for (int lane = 0; lane < kInts; ++lane) bytes[lane] -= static_cast<int>(plan.starts[lane / 4]);
  plan.order = load<U32>(bytes) | 0x80808000;
  return plan;
}

}  // namespace

void standardize(const PixelGrid& image, const Selection& selection, const Standardization& how,
                 float* out) {
  const ptrdiff_t width = selection.width, first = selection.columns[0];
  const ptrdiff_t span = selection.columns[width - 1] - first, direction = span < 0 ? -1 : 1;
  if (image.channels != 3 || width < kPixelGroup || span * direction != width - 1) {
    return portable::standardize(image, selection, how, out);
  }
  VectorPlan plans[3 * kPerThird];
  for (int i = 0; i < 3 * kPerThird; ++i) plans[i] = plan_vector(i, span < 0, how);
  const ptrdiff_t pixel_step = how.channels_last ? 3 : 1;
  const ptrdiff_t third_step = how.channels_last ? kPixelGroup : width * selection.height;
  const ptrdiff_t first_group = span < 0 ? first - (kPixelGroup - 1) : first;
  const bool streams = how.past_cache && !how.channels_last &&
                       (reinterpret_cast<uintptr_t>(out) | 4 * width) % 64 == 0;
  for (int y = 0; y < selection.height; ++y, out += width * pixel_step) {
    const uint8_t* const row =
        image.pixels + 3 * (ptrdiff_t{selection.rows[y]} * image.width + first_group);
    prefetch(row, 3 * (2 * ptrdiff_t{image.width} - (span < 0 ? width : 0)), 3 * width);
    for (int third = 0; third < 3; ++third) {
      VectorPlan own[kPerThird];  // copies, which the stores cannot alias
      for (int i = 0; i < kPerThird; ++i) own[i] = plans[third * kPerThird + i];
      const auto write_group = [&](ptrdiff_t x) {
        float* to = out + third * third_step + x * pixel_step;
        for (const VectorPlan& plan : own) {
          const U8 bytes =
              load_parts<U8>([&](int part) { return row + 3 * direction * x + plan.starts[part]; });
          const F32 values = (to_floats(shuffle(bytes, U8(plan.order))) - plan.mean) * plan.scale;
          streams ? stream<kBytes>(to, U8(values)) : store(to, values);
          to += kInts;
        }
      };
      for (ptrdiff_t x = 0; x < width - kPixelGroup; x += kPixelGroup) write_group(x);
      write_group(width - kPixelGroup);  // may overlap the one before
    }
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
