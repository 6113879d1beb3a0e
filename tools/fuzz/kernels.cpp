// The kernels on input that no JPEG would give them, and those that the modules use.
#include <algorithm>

#include "harness.h"
#include "pixels/filter.h"
#include "pixels/resampler.h"
#include "pixels/strip_resizer.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

namespace {

void transform_blocks(Choices& choose) {
  const int count = 1 + choose.below(9);
  std::vector<int16_t> values(64 * (count + 1));
  for (int16_t& value : values) value = static_cast<int16_t>(choose.below(65536));
  for (int block = 1; block <= count; ++block) {  // sparse ones take a way of their own
    const int wide = 4 + choose.below(2) * choose.below(5),
              high = 4 + choose.below(2) * choose.below(5);
    for (int i = 0; i < 64; ++i) {
      if (i % 8 >= wide || i / 8 >= high) values[64 * block + i] = 0;
    }
  }
  at_every_level([&](const Kernels& kernels) {
    std::vector<uint8_t> out(64 * count);
    std::vector<int16_t> blocks(values.begin() + 64, values.end());
    const BlockRun run = {blocks.data(), 64, values.data(), out.data(), 8, 8 * count, count};
    kernels.inverse_dct(&run, 1);
    check(blocks == std::vector<int16_t>(blocks.size()), "the blocks are left as zeros");
    return out;
  });
}

void stream_blend(Choices& choose, const std::vector<uint8_t>& pixels) {
  constexpr int kMostRuns = 10, kRoom = kMostRuns * kStreamedRun, kMostTaps = 12;
  static_assert(kRoom % kWidestVector == 0);
  const int count = (1 + choose.below(kMostRuns)) * kStreamedRun;
  std::vector<uint8_t> samples(kMostTaps * kRoom);
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = pixels[i % pixels.size()];
  const uint8_t* rows[kMostTaps];
  int32_t weights[kMostTaps] = {};
  const int taps = 1 + choose.below(kMostTaps);
  for (int t = 0; t < kMostTaps; ++t) rows[t] = &samples[t * kRoom];
  for (int t = 0; t < taps; ++t) weights[t] = (choose.below(1 << 23) - (1 << 21)) / taps;
  const RowBlend blend = {rows, weights, taps};
  const auto element = static_cast<Element>(1 + choose.below(3));
  const Normalization normalization = some_normalization(true);
  const RowValues values = row_values(normalization, choose.below(3), false);
  at_every_level([&](const Kernels& kernels) {
    alignas(64) uint8_t blended[kRoom], expected[4 * kRoom] = {}, out[4 * kRoom] = {};
    kernels.blend_rows(blend, count, blended);
    kernels.normalize(blended, count, values, element, false, expected);
    const ChannelTarget target = {0, &values, out};
    kernels.blend_and_stream(blend, count, &target, 1, element), kernels.finish_writes();
    check(std::memcmp(out, expected, sizeof out) == 0, "one pass gives the bytes of two");
    return std::vector<uint8_t>(out, out + sizeof out);
  });
}

// Each level changes its way of finding the taps at a scale of its own.
void resize_row(Choices& choose, const std::vector<uint8_t>& pixels) {
  const int outputs = 1 + choose.below(100), width = 1 + choose.below(6 * outputs);
  const Resampling how = {static_cast<Interpolation>(choose.below(5)), choose.below(2) == 0,
                          HeightFirst::kNever};
  FilterBuilder builder;
  const Filter& filter = builder.build({width, outputs, 0, outputs}, how, choose.below(2), true);
  Scratch memory;
  uint8_t* const row = memory.reserve(filter.end - filter.begin);
  for (int x = 0; x < filter.end - filter.begin; ++x) row[x] = pixels[x % pixels.size()];
  at_every_level([&](const Kernels& kernels) {
    std::vector<uint8_t> out(round_up(outputs, Filter::kGroup));
    uint8_t* const plane = out.data();
    if (filter.column_weights) {
      StripResizer strip;
      strip.start(kernels, filter, 1), strip.add(&row, &plane), strip.flush();
    } else {
      kernels.resize_row(filter, &row, 1, &plane);
    }
    out.resize(outputs);
    return out;
  });
}

struct Taps {
  std::vector<uint8_t> rows;
  TapTable table;

  Taps(Choices& choose, int length, bool fixed_point) {
    const int outputs = 1 + choose.below(40), taps = fixed_point ? 2 : 1 + choose.below(7);
    const bool is_even = choose.below(2);  // as in a real resize
    const auto append = [&](auto value) {
      rows.resize(rows.size() + sizeof value);
      std::memcpy(&rows[rows.size() - sizeof value], &value, sizeof value);
    };
    for (int i = 0; i < outputs; ++i) {
      append(int32_t{is_even ? i * length / outputs : choose.below(length + taps + 1) - taps});
      const int share = choose.below(2049);
      for (int t = 0; t < taps; ++t) {
        append(fixed_point ? static_cast<float>(t ? share : 2048 - share)
                           : (choose.below(256) - 32) / 300.f);
      }
    }
    table = {rows.data(), outputs, taps};
  }
};

void resample(Choices& choose, const PixelGrid& image) {
  static Resampler resampler;
  const bool fixed_point = choose.below(2);
  const Taps across(choose, image.width, fixed_point), down(choose, image.height, fixed_point);
  at_every_level([&](const Kernels& kernels) {
    std::vector<uint8_t> out(across.table.outputs * down.table.outputs * image.channels);
    resampler.run(kernels, image, across.table, down.table,
                  {fixed_point, fixed_point ? 0.25f : 1.f, 0.f}, out.data());
    return out;
  });
}

void standardize(Choices& choose, const PixelGrid& image) {
  const auto run_in = [&](int length) {
    const int first = choose.below(length);
    std::vector<int32_t> indices(1 + choose.below(length - first));
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = first + static_cast<int>(i);
    if (choose.below(2)) std::reverse(indices.begin(), indices.end());
    return indices;
  };
  const auto rows = run_in(image.height), columns = run_in(image.width);
  const Selection selection = {rows.data(), columns.data(), static_cast<int>(rows.size()),
                               static_cast<int>(columns.size())};
  const Standardization how = {{1.5f, 100, -3}, {0.017f, 2, 1e-3f}, choose.below(2) == 0};
  at_every_level([&](const Kernels& kernels) {
    std::vector<float> out(rows.size() * columns.size() * image.channels);
    kernels.standardize(image, selection, how, out.data());
    const Bytes bytes = bytes_of(out);
    return std::vector<uint8_t>(bytes.data, bytes.data + bytes.size);
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  at_every_level([&](const Kernels& kernels) {
    const uint32_t sum = kernels.crc32c(data, size);
    return std::vector<uint8_t>{uint8_t(sum), uint8_t(sum >> 8), uint8_t(sum >> 16),
                                uint8_t(sum >> 24)};
  });
  at_every_level([&](const Kernels& kernels) {
    static ScanBits scan;
    scan.assign(kernels, {data, size});
    std::vector<uint8_t> out(scan.data(), scan.data() + scan.bit_count() / 8);
    for (const auto restart : scan.restarts()) out.push_back(uint8_t(restart.position / 8));
    return out;
  });
  Choices choose(data, size);
  const int width = 1 + choose.below(70), height = 1 + choose.below(20),
            channels = choose.below(2) ? 3 : 1;
  std::vector<uint8_t> pixels(width * height * channels);
  for (size_t i = 0; i < pixels.size() && size > 0; ++i) pixels[i] = data[i % size];
  standardize(choose, {pixels.data(), width, height, channels});
  resample(choose, {pixels.data(), width, height, channels});
  resize_row(choose, pixels);
  stream_blend(choose, pixels);
  transform_blocks(choose);
  return 0;
}
