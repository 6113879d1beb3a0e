// Decoding masks, and taking them through their images' crops and programs.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/images.h"
#include "bindings/target.h"
#include "plan/following.h"

namespace ofpipe {
namespace {

enum Outcome : int8_t { kNotTaken, kWritten, kWrittenWithFill, kNoMemory };

using Spans = Array<const int64_t, nb::shape<-1, 2>>;
// For each mask: its crop, its span of the operations, and the memory for its result.
using GivenWay = std::tuple<Crops, Operations, Spans, nb::list>;

bool moves_pixels(const Operation& operation) {
  return operation.code == Operation::kFlip || operation.code == Operation::kWarp ||
         operation.code == Operation::kReframe;
}

struct Way {
  Crops crops;
  Operations operations;
  Spans spans;
  HeldBuffers results;

  Way(const GivenWay& given, size_t count)
      : crops(std::get<0>(given)),
        operations(std::get<1>(given)),
        spans(std::get<2>(given)),
        results(std::get<3>(given), PyBUF_WRITABLE) {
    require(crops.shape(0) == count && spans.shape(0) == count && results.size() == count,
            "the arguments differ in length");
    for (size_t i = 0; i < count; ++i) {
      require(spans(i, 0) >= 0 && spans(i, 1) >= spans(i, 0) &&
                  static_cast<size_t>(spans(i, 1)) <= operations.shape(0),
              "a program lies outside the operations");
      Size size = {crop(i).out_width, crop(i).out_height};
      for (const Operation& operation : program(i)) {
        require(!moves_pixels(operation) || Program{&operation, &operation + 1}.fits(size),
                "an augmentation's settings are out of range");
      }
      require(size.width > 0 && size.height > 0 && results[i].size / 8 == size.area() &&
                  reinterpret_cast<uintptr_t>(results[i].data) % 8 == 0,
              "a mask does not fill its memory");
    }
  }

  Crop crop(size_t i) const { return load<Crop>(&crops(i, 0)); }
  Program program(size_t i) const { return program_of(operations, spans(i, 0), spans(i, 1)); }
};

// Of a gray PNG or one with a palette, as they were saved.
std::optional<Mask> values_of(const Kernels& kernels, Bytes file, Size size, Scratch& memory) {
  const DecoderUse decoder = own_decoder();
  PngDecoder& png = decoder->png();
  const PngHeader& header = png.header();
  if (!png.open(kernels, file, false) || header.samples != 1 || !(header == size)) return {};
  if (!png.start(size)) return {};
  const int value_size = header.depth == 16 ? 2 : 1;
  uint8_t* const values = memory.reserve(size.area() * value_size);
  for (int y = 0; y < size.height; ++y) {
    const uint8_t* const row = png.row(y);
    uint8_t* const out = values + static_cast<size_t>(y) * size.width * value_size;
    if (value_size == 1) widen_samples(row, header.depth, 0, size.width, out);
    for (int i = 0; value_size == 2 && i < 2 * size.width; i += 2) {
      out[i] = row[i + 1], out[i + 1] = row[i];
    }
  }
  return Mask{size, values, value_size};
}

double follow_masks(Engine& engine, const nb::list& given_masks, bool are_files,
                    Array<const int32_t, nb::shape<-1, 2>> sizes,
                    const std::vector<GivenWay>& given_ways, bool is_exact, int64_t fill,
                    Array<int8_t> outcomes) {
  const HeldBuffers masks(given_masks);
  const size_t count = masks.size();
  require(sizes.shape(0) == count && outcomes.size() == count, "the arguments differ in length");
  const auto size_of = [&](size_t i) { return Size{sizes(i, 0), sizes(i, 1)}; };
  for (size_t i = 0; i < count; ++i) {
    require(sizes(i, 0) > 0 && sizes(i, 1) > 0, "a mask has no size");
    require(are_files || (masks[i].size == 2 * size_of(i).area() &&
                          reinterpret_cast<uintptr_t>(masks[i].data) % 2 == 0),
            "the values do not fit the size");
  }
  std::deque<Way> ways;
  for (const GivenWay& given : given_ways) ways.emplace_back(given, count);

  const auto follow = [&](size_t i, Scratch& memory) {
    thread_local MaskFollower follower;
    const auto mask = are_files ? values_of(engine.kernels, masks[i], size_of(i), memory)
                                : Mask{size_of(i), masks[i].data, 2};
    if (!mask) return kNotTaken;
    bool has_fill = false;
    for (const Way& way : ways) {
      if (!follower.start(*mask, way.crop(i), is_exact)) return kNotTaken;
      for (const Operation& operation : way.program(i)) {
        if (moves_pixels(operation)) follower.follow(operation);
      }
      auto* const out = reinterpret_cast<int64_t*>(const_cast<uint8_t*>(way.results[i].data));
      has_fill |= follower.write(fill, out);
    }
    return has_fill ? kWrittenWithFill : kWritten;
  };
  StageClock clock;
  const auto task = [&](size_t i) {
    const StageClock::Lap lap(clock);
    thread_local Scratch memory;
    try {
      outcomes(i) = follow(i, memory);
    } catch (const std::bad_alloc&) {
      outcomes(i) = kNoMemory;
    }
    memory.trim();
  };
  const nb::gil_scoped_release released;
  engine.pool.for_each(count, task, kUrgent);  // their batch is nearly done
  return clock.seconds_per_thread(engine.pool);
}

}  // namespace

void bind_masks(nb::class_<Engine>& engine) {
  engine.def("follow_masks", follow_masks, "masks"_a, "are_files"_a, "sizes"_a, "ways"_a,
             "is_exact"_a, "fill"_a, "outcomes"_a.noconvert());
}

}  // namespace ofpipe
