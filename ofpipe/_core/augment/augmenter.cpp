#include "augment/augmenter.h"

#include "augment/blurs.h"
#include "augment/colors.h"
#include "augment/frames.h"
#include "augment/warps.h"

namespace ofpipe {

Tile Augmenter::start(Size size) {
  current_ = 1;  // always the same memory first, which is the likelier to be in the cache
  return next_tile(size);
}

Tile Augmenter::next_tile(Size size) {
  current_ ^= 1;
  return tile_ = {size, tiles_[current_].reserve(3 * size.area())};
}

Tile Augmenter::run(const Kernels& kernels, Program program) {
  bool is_gray = false;  // then one plane is blurred for all
  for (const Operation& operation : program) {
    const Tile tile = tile_;
    const int planes = is_gray ? 1 : 3;
    const auto fill_other_planes = [&] {
      for (int c = planes; c < 3; ++c) std::memcpy(tile.plane(c), tile.samples, tile.area());
    };
    is_gray = operation.kind() == Operation::kSaturation && operation.arguments[0] == 0;
    const auto size_at = [&](int i) {
      return Size{operation.integer(i), operation.integer(i + 1)};
    };
    switch (operation.kind()) {
      case Operation::kGaussianBlur:
        gaussian_blur(kernels, operation.arguments[0], size_at(1), tile, planes, scratch_);
        fill_other_planes();
        break;
      case Operation::kBoxBlur:
        box_blur(kernels, static_cast<float>(operation.arguments[0]), tile, planes, scratch_);
        fill_other_planes();
        break;
      case Operation::kFlip:
        flip(tile, operation.arguments[0] != 0, next_tile(tile));
        break;
      case Operation::kWarp:
        warp(kernels, operation, tile, next_tile(tile), scratch_);
        break;
      case Operation::kReframe: {
        const Frame frame = frame_of(operation);
        if (frame.left == 0 && frame.top == 0 && frame.size == tile) break;
        reframe(tile, frame, operation.integer(5), next_tile(frame.size));
        break;
      }
      default:
        adjust_colors(kernels, operation, tile, scratch_);
    }
  }
  return tile_;
}

}  // namespace ofpipe
