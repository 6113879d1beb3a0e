#include "pixels/writer.h"

namespace ofpipe {

void ImageWriter::start(const Kernels& kernels, const PixelFormat& format, int planes, int width,
                        int height, uint8_t* out) {
  kernels_ = &kernels, element_ = format.element, channels_ = format.channels();
  width_ = width, height_ = height, out_ = out;
  interleaved_ = format.channels_last && channels_ == 3;
  row_ = row_memory_.reserve(3 * static_cast<size_t>(width));
  for (int c = 0; c < channels_; ++c) {
    plane_of_[c] = planes == 1 ? 0 : format.color == Color::kBgr ? 2 - c : c;
    for (int i = 0; i < Affine::kPeriod; ++i) {
      affines_[c].scale[i] = format.scale[interleaved_ ? i % 3 : c];
      affines_[c].bias[i] = format.bias[interleaved_ ? i % 3 : c];
    }
  }
}

void ImageWriter::write_row(int y, const uint8_t* const* planes) {
  const size_t row_size = width_ * element_size(element_);
  if (!interleaved_) {
    for (size_t c = 0; c < static_cast<size_t>(channels_); ++c) {
      kernels_->normalize(planes[plane_of_[c]], width_, affines_[c], element_,
                          out_ + (c * height_ + y) * row_size);
    }
    return;
  }
  const uint8_t* const ordered[3] = {planes[plane_of_[0]], planes[plane_of_[1]],
                                     planes[plane_of_[2]]};
  uint8_t* const out = out_ + 3 * row_size * y;
  if (element_ == Element::kUint8) return kernels_->interleave(ordered, width_, out);
  kernels_->interleave(ordered, width_, row_);
  kernels_->normalize(row_, 3 * width_, affines_[0], element_, out);
}

}  // namespace ofpipe
