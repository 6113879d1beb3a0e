#include "png/png_decoder.h"

#include <algorithm>

namespace ofpipe {

static_assert(PngDecoder::kPadding >= FilteredStrip::kOverrun + Scratch::kMargin);

bool PngDecoder::open(const Kernels& kernels, Bytes file, bool is_checked) {
  kernels_ = &kernels, is_checked_ = is_checked, inflated_rows_ = 0;
  if (!parse_png(file, header_)) return false;
  const bool has_palette = header_.color_type == PngHeader::kPalette;
  const bool has_table = has_palette || header_.depth < 8;
  packing_ = {header_.samples, header_.depth, header_.color_type & PngHeader::kRgb ? 3 : 1,
              has_table ? table_ : nullptr};
  if (has_palette) {
    std::memset(table_, 0, sizeof table_);  // Pillow shows a number past the palette as black
    for (size_t i = 0; i < header_.palette.size; ++i)
      table_[i % 3][i / 3] = header_.palette.data[i];
  } else if (has_table) {
    const int most = (1 << header_.depth) - 1;
    for (int i = 0; i <= most; ++i) table_[0][i] = static_cast<uint8_t>(i * 255 / most);
  }
  return true;
}

bool PngDecoder::use_inflated(Bytes inflated) {
  return inflated.size == inflated_size() && take_rows(inflated.data, header_.height);
}

bool PngDecoder::inflate(int rows, uint8_t* out) {
  const Bytes stream = stream_of(header_, stream_memory_);
  const size_t wanted = header_.inflated_size(rows), all = header_.inflated_size(header_.height);
  inflated_rows_ = 0;
  if (wanted + Inflater::kSpare < all && inflater_.start_of(stream, out, wanted)) {
    return take_rows(out, rows);
  }
  return inflater_.whole(stream, out, all) && take_rows(out, header_.height);
}

bool PngDecoder::take_rows(const uint8_t* inflated, int rows) {
  const size_t pitch = header_.inflated_size(1);
  for (int y = 0; y < rows; ++y) {
    if (inflated[y * pitch] > FilteredStrip::kPaeth) return false;
  }
  inflated_ = inflated, inflated_rows_ = rows;
  return true;
}

bool PngDecoder::start(Size corner) {
  if (corner.height > inflated_rows_) {
    const int rows = is_checked_ && inflated_rows_ == 0 ? corner.height : header_.height;
    if (!inflate(rows, inflated_memory_.reserve(inflated_size()))) return false;
  }
  corner_ = corner, strip_top_ = 0;
  strip_.rows = 0, strip_.size = static_cast<int>(header_.bytes_of(corner.width));
  strip_.pixel_size = static_cast<int>(header_.bytes_of(1));
  strip_.in_pitch = header_.inflated_size(1);
  strip_.out_pitch = round_up<size_t>(strip_.size + FilteredStrip::kOverrun, 64) | 64;
  uint8_t* const zeros = strip_memory_.reserve((1 + FilteredStrip::kRows) * strip_.out_pitch);
  std::memset(zeros, 0, strip_.size);
  strip_.above = zeros, strip_.out = zeros + strip_.out_pitch;
  return true;
}

const uint8_t* PngDecoder::row(int y) {
  while (y >= strip_top_ + strip_.rows) unfilter_strip();
  return done_ + (y - strip_top_) * done_pitch_;
}

void PngDecoder::unfilter_strip() {
  if (strip_.rows > 0) strip_.above = done_ + (strip_.rows - 1) * done_pitch_;
  strip_top_ += strip_.rows;
  strip_.rows = std::min(FilteredStrip::kRows, corner_.height - strip_top_);
  strip_.in = inflated_ + strip_top_ * strip_.in_pitch;
  int filters = 0;
  for (int y = 0; y < strip_.rows; ++y) filters |= strip_.in[y * strip_.in_pitch];
  if (filters) kernels_->unfilter(strip_);
  done_ = filters ? strip_.out : strip_.in + 1;
  done_pitch_ = filters ? strip_.out_pitch : strip_.in_pitch;
}

}  // namespace ofpipe
