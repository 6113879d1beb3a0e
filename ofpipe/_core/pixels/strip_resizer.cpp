#include "pixels/strip_resizer.h"

#include <algorithm>

namespace ofpipe {

void StripResizer::start(const Kernels& kernels, const Filter& filter, int planes) {
  kernels_ = &kernels, filter_ = &filter;
  strip_.planes = planes, strip_.rows = 0;
  plane_size_ = round_up(filter.end - filter.begin, kWidestVector);
  pitch_ = planes * plane_size_ | 64;
  const size_t columns = plane_size_ + 2 * filter.column_pairs;
  rooms_ = memory_.reserve(RowStrip::kMostRows * (pitch_ + planes * columns));
  strip_.columns = rooms_ + RowStrip::kMostRows * pitch_;
}

std::array<uint8_t*, 3> StripResizer::room() const {
  std::array<uint8_t*, 3> planes = {};
  for (int c = 0; c < strip_.planes; ++c) planes[c] = rooms_ + rows() * pitch_ + c * plane_size_;
  return planes;
}

void StripResizer::add(const uint8_t* const* in, uint8_t* const* out) {
  const int row = strip_.rows++;
  for (int c = 0; c < strip_.planes; ++c) strip_.in[c][row] = in[c], strip_.out[c][row] = out[c];
}

void StripResizer::flush() {
  const auto repeat_last = [&](auto& rows) {
    std::fill(rows + strip_.rows, std::end(rows), rows[strip_.rows - 1]);
  };
  for (int c = 0; c < strip_.planes; ++c) repeat_last(strip_.in[c]), repeat_last(strip_.out[c]);
  kernels_->resize_strip(*filter_, strip_);
  strip_.rows = 0;
}

}  // namespace ofpipe
