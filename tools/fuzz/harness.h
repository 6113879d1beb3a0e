// What the fuzz targets share. Each target is one libFuzzer entry point; replay.cpp drives the same
// entry points where there is no libFuzzer.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "decoder.h"
#include "pixels/normalization.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace ofpipe::fuzz {

// Of all outputs so far. Equal on every processor, for the same inputs.
inline uint32_t digest = 0;
inline size_t outputs_compared = 0;

inline void check(bool condition, const char* what) {
  if (!condition) std::fprintf(stderr, "check failed: %s\n", what), std::abort();
}

// Choices come from the end of the input, so that the start stays a plain file.
class Choices {
 public:
  Choices(const uint8_t* data, size_t size) : data_(data), size_(size) {}

  int below(int limit) {
    int value = 0;
    for (int range = 1; range < limit && size_ > 0; range *= 256)
      value = value << 8 | data_[--size_];
    return value % limit;
  }

  // A copy of exact size, so that reading one byte past it is caught.
  std::vector<uint8_t> bytes(size_t count) {
    count = count < size_ ? count : size_;
    size_ -= count;
    return {data_ + size_, data_ + size_ + count};
  }

  std::vector<uint8_t> rest() { return bytes(size_); }

 private:
  const uint8_t* data_;
  size_t size_;
};

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)};
}

// Runs `work(kernels)`, which returns bytes, at every level, and demands the same from each.
template <class Work>
std::vector<uint8_t> at_every_level(Work work) {
  const std::vector<uint8_t> expected = work(portable_kernels());
  for (const Kernels* level : kernel_levels()) {
    if (level != &portable_kernels()) check(work(*level) == expected, level->name);
  }
  digest = digest * 31 + portable_kernels().crc32c(expected.data(), expected.size());
  outputs_compared += !expected.empty();
  return expected;
}

// One for all inputs, as in a loader's thread: nothing may leak from one image into the next.
inline Decoder& decoder() {
  static Decoder instance;
  return instance;
}

// Its channels reach the usual, the too large and the subnormal values of float16.
inline Normalization some_normalization(bool has_formulas) {
  constexpr float kMeans[] = {0.485f, -0.001f, 0.4f}, kDeviations[] = {0.229f, 1.3e-5f, 4e4f};
  float table[3 * 256];
  for (int i = 0; i < 3 * 256; ++i) {
    const int sample = has_formulas ? i % 256 : i * 7 % 256;
    table[i] = (sample / 255.f - kMeans[i / 256]) / kDeviations[i / 256];
  }
  const Normalization normalization = normalization_of(table);
  check(normalization.has_formulas == has_formulas, "just torchvision's values have formulas");
  return normalization;
}

constexpr size_t kRequestBytes = 28;
constexpr int64_t kMostPixels = 1 << 18;

struct AnyCrop {
  Crop crop;
  Resampling resampling;
  PixelFormat format;

  // Any crop that lies in the image.
  AnyCrop(const std::vector<uint8_t>& seed, const Header& header) {
    Choices choose(seed.data(), seed.size());
    const int orientation = 1 + choose.below(8), kind = choose.below(8);
    const auto axis = [&](int side, int32_t& start, int32_t& length, int32_t& resized,
                          int32_t& offset, int32_t& count) {
      start = choose.below(side);
      length = side - start - choose.below(side - start);
      resized = kind == 0 ? length : 1 + choose.below(kind == 1 ? 8 : 100);
      offset = kind < 6 ? 0 : choose.below(resized);
      count = resized - offset - (kind < 6 ? 0 : choose.below(resized - offset));
    };
    const bool turned = Orientation::of_exif(orientation).transposed;
    axis(turned ? header.height : header.width, crop.x, crop.width, crop.resized_width, crop.left,
         crop.out_width);
    axis(turned ? header.width : header.height, crop.y, crop.height, crop.resized_height, crop.top,
         crop.out_height);
    crop.flip = choose.below(2), crop.orientation = orientation;
    resampling = {static_cast<Interpolation>(choose.below(5)), choose.below(2) == 0,
                  static_cast<HeightFirst>(choose.below(3)), 0.5f * choose.below(4)};
    format = {{static_cast<Color>(choose.below(3)), static_cast<Element>(choose.below(4)),
               choose.below(2) == 0, false, choose.below(4) == 1},
              some_normalization(choose.below(2) == 0)};
  }

  // Empty if the decoder refuses.
  std::vector<uint8_t> decode(Bytes file, Bytes points) const {
    return at_every_level([&](const Kernels& kernels) {
      std::vector<uint8_t> out(format.pixel_size() * crop.out_width * crop.out_height);
      check(decoder().open(kernels, file), "a file that was opened opens again");
      const Status status = decoder().decode(points, crop, resampling, format, out.data());
      return status == Status::kOk ? out : std::vector<uint8_t>();
    });
  }
};

inline bool is_small(const Header& header) {
  return int64_t{header.width} * header.height <= kMostPixels;
}

}  // namespace ofpipe::fuzz
