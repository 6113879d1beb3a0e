#include "pixels/rows.h"

#include <algorithm>

#include "shared/color.h"

namespace ofpipe {

void WindowRows::start(const Kernels& kernels, const Header& header, PlaneSource& decoder,
                       Rect window, int components) {
  header_ = &header, decoder_ = &decoder, packed_ = nullptr;
  begin(kernels, window, components);
}

void WindowRows::start(const Kernels& kernels, const Packing& packing, PackedRows& packed,
                       Rect window) {
  packing_ = packing, packed_ = &packed;
  begin(kernels, window, packing.components);
}

void WindowRows::begin(const Kernels& kernels, Rect window, int components) {
  kernels_ = &kernels;
  window_ = window, components_ = components, corner_ = nullptr, is_gray_ = false;
  const size_t pitch = (round_up(window.width, 64) + 2 * kWidestVector) | 64;
  uint8_t* memory = memory_.reserve(6 * pitch);
  for (uint8_t** rows : {chroma_, rgb_}) {
    for (int c = 0; c < 3; ++c, memory += pitch) rows[c] = memory;
  }
}

void WindowRows::start_held(Rect window, int components) {
  window_ = window, components_ = components, is_gray_ = false;
  component_step_ = held_pitch_, row_step_ = components * held_pitch_;
  corner_ = held_ + (window.y - held_window_.y) * row_step_ + (window.x - held_window_.x);
}

void WindowRows::start_on(Tile image, Rect window, int components) {
  window_ = window, components_ = components, is_gray_ = false;
  component_step_ = image.area(), row_step_ = image.width;
  corner_ = image.row(0, window.y) + window.x;
}

void WindowRows::hold() {
  held_window_ = window_, held_pitch_ = round_up(window_.width, kWidestVector);
  held_ = held_memory_.reserve(held_pitch_ * components_ * window_.height);
  for (int y = 0; y < window_.height; ++y) {
    uint8_t* planes[3] = {};
    for (int c = 0; c < components_; ++c) planes[c] = held_ + (y * components_ + c) * held_pitch_;
    write_row(y, planes);
  }
}

// At the image's sides the missing neighbour is the edge sample, not the block's padding.
const uint8_t* WindowRows::chroma_row(int component, int y) {
  const Plane& plane = decoder_->planes()[component];
  uint8_t* const row = plane.at(window_.x >> header_->chroma_shift_x, y);
  if (!header_->chroma_shift_x) return row;
  if (window_.x == 0) row[-1] = row[0];
  if (window_.x + window_.width == header_->width) {
    uint8_t* const last = plane.at((header_->width - 1) / 2, y);
    last[1] = last[0];
  }
  return row;
}

const uint8_t* WindowRows::upsample(int component, int y) {
  const int shift_x = header_->chroma_shift_x, shift_y = header_->chroma_shift_y;
  const int left = window_.x >> shift_x;
  const uint8_t* const near = chroma_row(component, y >> shift_y);
  if (!shift_x && !shift_y) return near;

  const int count = ((window_.x + window_.width - 1) >> shift_x) - left + 1;
  const int far_y = far_chroma_row(y, header_->height);
  uint8_t* const out = chroma_[component];
  if (!shift_x) {
    kernels_->upsample_high(near, chroma_row(component, far_y), 1 + y % 2, count, out);
    return out;
  }
  if (header_->width <= kWidestUnsmoothed) {
    for (int i = 0; i < 2 * count; ++i) out[i] = near[i / 2];
  } else if (shift_y) {
    kernels_->upsample_both(near, chroma_row(component, far_y), count, out);
  } else {
    kernels_->upsample_wide(near, count, out);
  }
  return out + window_.x % 2;
}

const uint8_t* const* WindowRows::row(int y) {
  if (!is_gray_) return components_of(y);
  write_row(y, rgb_);
  return rgb_;
}

void WindowRows::write_row(int y, uint8_t* const* planes) {
  if (is_gray_) {
    kernels_->luma(components_of(y), round_up(window_.width, kWidestVector), planes[0]);
  } else if (corner_) {
    const uint8_t* const* held = components_of(y);
    for (int c = 0; c < components_; ++c) std::memcpy(planes[c], held[c], window_.width);
  } else {
    decode_row(y, planes);
  }
}

void WindowRows::decode_row(int y, uint8_t* const* planes) {
  y += window_.y;
  if (packed_) {
    return unpack(*kernels_, packing_, packed_->row(y), window_.x, window_.width, planes);
  }
  decoder_->reach(y);
  const uint8_t* const luma = decoder_->planes()[0].at(window_.x, y);
  if (components_ == 1) {
    std::memcpy(planes[0], luma, window_.width);
  } else {
    const uint8_t* const ycbcr[3] = {luma, upsample(1, y), upsample(2, y)};
    kernels_->ycbcr_to_rgb(ycbcr, window_.width, planes);
  }
}

const uint8_t* const* WindowRows::components_of(int y) {
  if (!corner_) {
    decode_row(y, rgb_);
    return rgb_;
  }
  for (int c = 0; c < components_; ++c) {
    held_row_[c] = corner_ + y * row_step_ + c * component_step_;
  }
  return held_row_;
}

}  // namespace ofpipe
