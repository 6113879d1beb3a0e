#include "pixels/writer.h"

#include <algorithm>

#include "pixels/normalization.h"

namespace ofpipe {
namespace {

constexpr int kTile = sizeof(uint64_t);

// Swaps the off-diagonal quarters of the tile, then those of each quarter, and so on.
void transpose_tile(const uint8_t* in, size_t in_pitch, uint8_t* out, size_t out_pitch) {
  uint64_t rows[kTile], left = 0xFFFFFFFF;
  for (int i = 0; i < kTile; ++i) rows[i] = load<uint64_t>(in + i * in_pitch);
  for (int half = kTile / 2; half > 0; half /= 2, left ^= left << 8 * half) {
    for (int i = 0; i < kTile; ++i) {
      if (i & half) continue;
      const uint64_t difference = (rows[i] >> 8 * half ^ rows[i + half]) & left;
      rows[i] ^= difference << 8 * half, rows[i + half] ^= difference;
    }
  }
  for (int i = 0; i < kTile; ++i) std::memcpy(out + i * out_pitch, &rows[i], kTile);
}

}  // namespace

size_t ImageWriter::padded_width() const { return round_up(width_, kTile); }

void ImageWriter::start(const Kernels& kernels, const PixelFormat& format, Orientation orientation,
                        int planes, int width, int height, uint8_t* out) {
  kernels_ = &kernels, element_ = format.element, channels_ = format.channels();
  width_ = width, height_ = height, out_ = out;
  orientation_ = orientation, planes_ = planes, past_cache_ = format.past_cache;
  interleaved_ = format.channels_last && channels_ == 3;
  row_ = row_memory_.reserve(3 * (1 + kTile) * padded_width());
  turned_ = row_ + 3 * padded_width();
  columns_ = column_memory_.reserve(orientation.transposed ? planes * padded_width() * height : 0);
  for (int c = 0; c < channels_; ++c) {
    plane_of_[c] = planes == 1 ? 0 : format.color == Color::kBgr ? 2 - c : c;
    if (element_ != Element::kUint8) values_[c] = row_values(format.normalization, c, interleaved_);
  }
}

void ImageWriter::write_row(int y, const uint8_t* const* planes) {
  const size_t width = width_, height = height_;
  if (orientation_.transposed) {
    const size_t x = orientation_.mirror_x ? width - 1 - y : y;
    for (int c = 0; c < planes_; ++c) {
      std::memcpy(columns_ + (c * padded_width() + x) * height, planes[c], height);
    }
    if (y == width_ - 1) write_columns();
  } else if (orientation_.mirror_x) {
    uint8_t* const mirrored[3] = {turned_, turned_ + padded_width(), turned_ + 2 * padded_width()};
    for (int c = 0; c < planes_; ++c) reverse(planes[c], width_, mirrored[c]);
    write_turned(y, mirrored);
  } else {
    write_turned(y, planes);
  }
}

bool ImageWriter::takes_blends() const {
  const bool is_in_lines =
      width_ % kStreamedRun == 0 && reinterpret_cast<uintptr_t>(out_) % 64 == 0;
  return past_cache_ && is_in_lines && element_ != Element::kUint8 && values_[0].has_formula &&
         !interleaved_ && !orientation_.transposed && !orientation_.mirror_x;
}

void ImageWriter::write_blend(int y, const RowBlend& blend, int plane_size) {
  if (orientation_.mirror_y) y = height_ - 1 - y;
  const size_t row_size = width_ * element_size(element_);
  ChannelTarget targets[3];
  for (size_t c = 0; c < static_cast<size_t>(channels_); ++c) {
    targets[c] = {plane_of_[c] * plane_size, &values_[c], out_ + (c * height_ + y) * row_size};
  }
  kernels_->blend_and_stream(blend, width_, targets, channels_, element_);
}

void ImageWriter::write_columns() {
  const size_t pitch = planes_ * padded_width();
  for (int top = 0; top < height_; top += kTile) {
    for (size_t x = 0; x < pitch; x += kTile) {
      transpose_tile(columns_ + x * height_ + top, height_, turned_ + x, pitch);
    }
    for (int y = top; y < std::min(top + kTile, height_); ++y) {
      const uint8_t* const row = turned_ + (y - top) * pitch;
      const uint8_t* const planes[3] = {row, row + padded_width(), row + 2 * padded_width()};
      write_turned(y, planes);
    }
  }
}

void ImageWriter::write_turned(int y, const uint8_t* const* planes) {
  if (orientation_.mirror_y) y = height_ - 1 - y;
  const size_t row_size = width_ * element_size(element_);
  if (!interleaved_) {
    for (size_t c = 0; c < static_cast<size_t>(channels_); ++c) {
      kernels_->normalize(planes[plane_of_[c]], width_, values_[c], element_, past_cache_,
                          out_ + (c * height_ + y) * row_size);
    }
    return;
  }
  const uint8_t* const ordered[3] = {planes[plane_of_[0]], planes[plane_of_[1]],
                                     planes[plane_of_[2]]};
  uint8_t* const out = out_ + 3 * row_size * y;
  if (element_ == Element::kUint8) {
    kernels_->interleave(ordered, width_, out);
    return prefetch(out, 3 * row_size, 3 * row_size);
  }
  kernels_->interleave(ordered, width_, row_);
  kernels_->normalize(row_, 3 * width_, values_[0], element_, past_cache_, out);
}

}  // namespace ofpipe
