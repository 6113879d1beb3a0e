// A PNG file gives the same pixels at every level, with or without the rows below the window, and
// the same as its whole image does. A mask follows any program as the image's samples do.
//
// libdeflate is not ours to fuzz, and its checksums would stop nearly every changed input. So here
// a stream "inflates" to its own bytes, over and over, and every chunk's checksum is right.
#include <algorithm>
#include <random>

#include "any_program.h"
#include "augment/augmenter.h"
#include "plan/following.h"
#include "png/alpha.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

namespace {

using Pixels = std::vector<uint8_t>;

PngHeader expected;
int filter_count;

Libdeflate::Result repeat(void*, const void* in, size_t in_size, void* out, size_t size, size_t*) {
  auto* const bytes = static_cast<uint8_t*>(out);
  const size_t all = expected.inflated_size(expected.height), pitch = expected.inflated_size(1);
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<const uint8_t*>(in)[i % in_size];
  for (size_t i = 0; i < size; i += pitch) bytes[i] %= filter_count;
  return size < all ? Libdeflate::kInsufficientSpace : Libdeflate::kSuccess;
}

uint32_t stored_checksum(uint32_t, const void* data, size_t size) {
  return __builtin_bswap32(load<uint32_t>(static_cast<const uint8_t*>(data) + size));
}

// Changes to a seed would seldom give another valid kind or size.
void choose_kind(Choices& choose, Pixels& file) {
  constexpr int kWidth = 16, kHeight = 20, kDepth = 24, kColorType = 25;
  if (file.size() <= kColorType || choose.below(4) == 0) return;
  for (const int side : {kWidth, kHeight}) {
    file[side + 2] = 0, file[side + 3] = static_cast<uint8_t>(1 + choose.below(150));
  }
  file[kDepth] = static_cast<uint8_t>(1 << choose.below(5));
  if (file[kColorType] != PngHeader::kPalette) {
    file[kColorType] = static_cast<uint8_t>(file[kDepth] < 8 ? 0 : 2 * choose.below(4));
  }
}

Pixels decoded(const AnyCrop& request) {
  const Crop& crop = request.crop;
  Pixels out(request.format.pixel_size() * crop.out_width * crop.out_height);
  const Status status = decoder().decode({}, crop, request.resampling, request.format, out.data());
  return status == Status::kOk ? out : Pixels();
}

void follow(const Pixels& gray, const Crop& crop, Choices& choose) {
  static MaskFollower follower;
  check(follower.start({expected, gray.data(), 1}, crop, choose.below(2)), "the crop fits");
  std::vector<int64_t> values(follower.size().area());
  check(!follower.write(-1, values.data()), "a crop adds nothing");

  static Augmenter augmenter;
  Tile tile = augmenter.start(follower.size());
  for (int c = 0; c < 3; ++c) std::copy(values.begin(), values.end(), tile.plane(c));
  std::mt19937 random(choose.below(1 << 16));
  Pixels numbers(400);
  for (uint8_t& number : numbers) number = static_cast<uint8_t>(random());
  Choices more(numbers.data(), numbers.size());
  Size size = tile;
  for (Operation operation : any_program(more, size, Operation::kFlip, 3)) {
    if (operation.kind() == Operation::kWarp) operation.arguments[6] = operation.arguments[7] = 0;
    if (operation.kind() == Operation::kReframe) operation.arguments[5] = 0;
    follower.follow(operation);
    tile = augmenter.run(portable_kernels(), {&operation, &operation + 1});
  }
  values.resize(follower.size().area());
  follower.write(0, values.data());
  check(follower.size() == tile && std::equal(values.begin(), values.end(), tile.samples),
        "a mask goes where the samples go");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  use_libdeflate(
      {[] { return static_cast<void*>(&expected); }, [](void*) {}, repeat, stored_checksum});
  Choices last(data, size);
  const auto seed = last.bytes(kRequestBytes), others = last.bytes(12);
  Choices choose(others.data(), others.size());
  Pixels contents = last.rest();
  choose_kind(choose, contents);
  filter_count = 1 + choose.below(6);
  const Bytes file = bytes_of(contents);
  if (!parse_png(file, expected) || expected.area() > kMostPixels) return 0;

  decoder().open_png(portable_kernels(), file, false);
  const AnyCrop request(seed, decoder().header());
  const auto decode = [&](bool is_checked) {
    return at_every_level([&](const Kernels& kernels) {
      decoder().open_png(kernels, file, is_checked);
      return decoded(request);
    });
  };
  const Pixels pixels = decode(false), without_the_rest = decode(true);
  if (pixels.empty()) return 0;
  check(without_the_rest == pixels, "what lies below the window changes no pixel");
  at_every_level([&](const Kernels& kernels) {
    decoder().open_png(kernels, file, false);
    return Pixels{needs_no_conversion(kernels, decoder().png(), false)};
  });

  const auto [width, height] = Size(expected);
  AnyCrop whole = request;
  whole.crop = {0, 0, width, height, width, height, 0, 0, width, height, 0, 1};
  whole.format = {{Color::kRgb, Element::kUint8, true}};
  const Pixels rgb = decoded(whole);
  Pixels padded(4 * expected.area()), red(expected.area());
  for (size_t i = 0; i < red.size(); ++i) std::memcpy(&padded[4 * i], &rgb[3 * i], 3);
  for (size_t i = 0; i < red.size(); ++i) red[i] = rgb[3 * i];
  const Pixels& image = decoder().header().component_count == 1 ? red : padded;
  const auto from_pixels = [&](const Kernels& kernels) {
    decoder().open_pixels(kernels, bytes_of(image), expected);
    return decoded(request);
  };
  check(at_every_level(from_pixels) == pixels, "a window is that of the whole image");
  follow(red, request.crop, choose);
  return 0;
}
