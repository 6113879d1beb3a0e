#include "pixels/rows.h"

#include <algorithm>

namespace ofpipe {

void WindowRows::start(const Kernels& kernels, const Header& header, const Plane* planes,
                       Rect window, int components, Orientation orientation) {
  kernels_ = &kernels, header_ = &header, planes_ = planes;
  window_ = window, components_ = components, orientation_ = orientation;
  const size_t pitch = round_up(std::max(window.width, window.height), 64) + 64;
  uint8_t* memory = row_memory_.reserve(9 * pitch);
  for (uint8_t** rows : {chroma_, rgb_, mirrored_}) {
    for (int c = 0; c < 3; ++c, memory += pitch) rows[c] = memory;
  }
  if (components == 3 && header.chroma_shift_x) repeat_chroma_edges();
  if (orientation.transposed) transpose_window();
}

// At the image's sides the missing neighbour is the edge sample, not the block's padding.
void WindowRows::repeat_chroma_edges() {
  const int last_column = (header_->width - 1) / 2, shift = header_->chroma_shift_y;
  const bool at_left = window_.x == 0, at_right = window_.x + window_.width == header_->width;
  if (!at_left && !at_right) return;
  const int top = std::max(window_.y - shift, 0) >> shift;
  const int bottom = std::min(window_.y + window_.height - 1 + shift, header_->height - 1) >> shift;
  for (int c = 1; c < 3; ++c) {
    for (int y = top; y <= bottom; ++y) {
      if (at_left) *planes_[c].at(-1, y) = *planes_[c].at(0, y);
      if (at_right) *planes_[c].at(last_column + 1, y) = *planes_[c].at(last_column, y);
    }
  }
}

const uint8_t* WindowRows::upsample(int component, int y) {
  const int shift_x = header_->chroma_shift_x, shift_y = header_->chroma_shift_y;
  const Plane& plane = planes_[component];
  const int left = window_.x >> shift_x;
  const uint8_t* const near = plane.at(left, y >> shift_y);
  if (!shift_x && !shift_y) return near;

  const int count = ((window_.x + window_.width - 1) >> shift_x) - left + 1;
  const int far_y = std::clamp(y % 2 ? y + 1 : y - 1, 0, header_->height - 1) >> 1;
  uint8_t* const out = chroma_[component];
  if (!shift_x) {
    kernels_->upsample_high(near, plane.at(left, far_y), 1 + y % 2, count, out);
    return out;
  }
  if (header_->width <= 4) {  // libjpeg does not smooth rows of one or two samples
    for (int i = 0; i < 2 * count; ++i) out[i] = near[i / 2];
  } else if (shift_y) {
    kernels_->upsample_both(near, plane.at(left, far_y), count, out);
  } else {
    kernels_->upsample_wide(near, count, out);
  }
  return out + window_.x % 2;
}

void WindowRows::convert_row(int y) {
  y += window_.y;
  row_[0] = planes_[0].at(window_.x, y);
  if (components_ == 1) return;
  const uint8_t* const ycbcr[3] = {row_[0], upsample(1, y), upsample(2, y)};
  kernels_->ycbcr_to_rgb(ycbcr, window_.width, rgb_);
  std::copy_n(rgb_, 3, row_);
}

void WindowRows::transpose_window() {
  const size_t width = window_.width, height = window_.height;
  transposed_ = transposed_memory_.reserve(components_ * width * height);
  for (size_t y = 0; y < height; ++y) {
    convert_row(static_cast<int>(y));
    for (int c = 0; c < components_; ++c) {
      const uint8_t* const in = row_[c];
      uint8_t* const column = transposed_ + c * width * height + y;
      for (size_t x = 0; x < width; ++x) column[x * height] = in[x];
    }
  }
}

const uint8_t* const* WindowRows::row(int y) {
  const size_t width = orientation_.transposed ? window_.height : window_.width;
  const int height = orientation_.transposed ? window_.width : window_.height;
  if (orientation_.mirror_y) y = height - 1 - y;
  if (!orientation_.transposed) convert_row(y);
  for (int c = 0; c < components_; ++c) {
    if (orientation_.transposed) row_[c] = transposed_ + (c * height + y) * width;
    if (orientation_.mirror_x) {
      std::reverse_copy(row_[c], row_[c] + width, mirrored_[c]);
      row_[c] = mirrored_[c];
    }
  }
  return row_;
}

}  // namespace ofpipe
