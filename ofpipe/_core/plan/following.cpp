#include "plan/following.h"

#include <algorithm>

#include "shared/warp.h"

namespace ofpipe {
namespace {

constexpr int kFill = -1;

// One direction of a crop, in the upright image.
struct Side {
  int start, length, resized, first, count;
};

// In the floats of torch's interpolate, so that ties fall the same way.
void pick_nearest(Side side, bool is_exact, int image_length, bool mirrored, int64_t step,
                  std::vector<int64_t>& offsets) {
  const float scale = static_cast<float>(side.length) / static_cast<float>(side.resized);
  offsets.resize(side.count);
  for (int i = 0; i < side.count; ++i) {
    const float place = (static_cast<float>(side.first + i) + (is_exact ? 0.5f : 0.f)) * scale;
    const int64_t upright = side.start + std::min<int64_t>(place, side.length - 1);
    offsets[i] = step * (mirrored ? image_length - 1 - upright : upright);
  }
}

template <class Value, class T>
bool gather_row(const Value* values, const std::vector<int64_t>& columns, T fill, T* out) {
  int signs = 0;
  for (const int64_t column : columns) {
    const int value = column < 0 ? kFill : values[column];
    signs |= value;
    *out++ = value < 0 ? fill : value;
  }
  return signs < 0;
}

}  // namespace

bool MaskFollower::start(const Mask& mask, const Crop& crop, bool is_exact) {
  const Orientation turn = Orientation::of_exif(crop.orientation);
  const Size upright = turn.transposed ? Size{mask.height, mask.width} : Size(mask);
  if (!crop.fits(upright.width, upright.height)) return false;
  source_ = mask;
  pick_nearest({crop.x, crop.width, crop.resized_width, crop.left, crop.out_width}, is_exact,
               upright.width, turn.mirror_x, turn.transposed ? mask.width : 1, columns_);
  pick_nearest({crop.y, crop.height, crop.resized_height, crop.top, crop.out_height}, is_exact,
               upright.height, turn.mirror_y, turn.transposed ? 1 : mask.width, rows_);
  if (crop.flip) std::reverse(columns_.begin(), columns_.end());
  return true;
}

void MaskFollower::follow(const Operation& operation) {
  if (operation.kind() == Operation::kFlip) {
    Offsets& offsets = operation.arguments[0] != 0 ? rows_ : columns_;
    std::reverse(offsets.begin(), offsets.end());
  } else if (operation.kind() == Operation::kReframe) {
    reframe(frame_of(operation));
  } else if (operation.kind() == Operation::kWarp) {
    warp(operation);
  }
}

void MaskFollower::reframe(const Frame& frame) {
  const auto along = [&](Offsets& offsets, int start, int count) {
    spare_.resize(count);
    for (int i = 0; i < count; ++i) {
      const int source = source_of(start + i, static_cast<int>(offsets.size()), frame.padding);
      spare_[i] = source < 0 ? kFill : offsets[source];
    }
    offsets.swap(spare_);
  };
  along(columns_, frame.left, frame.size.width);
  along(rows_, frame.top, frame.size.height);
}

void MaskFollower::warp(const Operation& operation) {
  Operation nearest = operation;
  nearest.arguments[6] = static_cast<int>(Interpolation::kNearest);
  const Warp how(nearest, size());
  if (how.method == Warp::kShift) return reframe(how.frame());
  const int64_t width = how.size.width, height = how.size.height;
  auto* const in = reinterpret_cast<int32_t*>(before_warp_.reserve(4 * how.size.area()));
  gather<int32_t>(kFill, in);
  auto* const out = reinterpret_cast<int32_t*>(after_warp_.reserve(4 * how.size.area()));
  if (how.method == Warp::kNearestInDoubles) {
    std::fill_n(out, how.size.area(), kFill);
    how.walk_in_doubles(0, 1, [=](int column, int row, int x, int y) {
      out[row * width + column] = in[y * width + x];
    });
  } else {
    const FixedLine across = how.top_row(), down = how.left_column();
    for (uint32_t row = 0; row < height; ++row) {
      uint32_t x = across.x + row * down.step_x, y = across.y + row * down.step_y;
      for (int column = 0; column < width; ++column, x += across.step_x, y += across.step_y) {
        const bool is_inside = x >> 16 < width && y >> 16 < height;
        out[row * width + column] = is_inside ? in[(y >> 16) * width + (x >> 16)] : kFill;
      }
    }
  }
  source_ = {how.size, reinterpret_cast<const uint8_t*>(out), sizeof *out};
  for (int x = 0; x < width; ++x) columns_[x] = x;
  for (int y = 0; y < height; ++y) rows_[y] = y * width;
}

template <class T>
bool MaskFollower::gather(T fill, T* out) const {
  const size_t width = columns_.size();
  bool is_filled = false;
  for (size_t y = 0; y < rows_.size(); ++y, out += width) {
    const auto from = [&](auto* values) {
      return gather_row(values + rows_[y], columns_, fill, out);
    };
    if (y > 0 && rows_[y] == rows_[y - 1]) {
      std::copy_n(out - width, width, out);
    } else if (rows_[y] < 0) {
      std::fill_n(out, width, fill);
      is_filled = true;
    } else {
      const uint8_t* const values = source_.values;
      is_filled |= source_.value_size == 1   ? from(values)
                   : source_.value_size == 2 ? from(reinterpret_cast<const uint16_t*>(values))
                                             : from(reinterpret_cast<const int32_t*>(values));
    }
  }
  return is_filled;
}

bool MaskFollower::write(int64_t fill, int64_t* out) const { return gather(fill, out); }

}  // namespace ofpipe
