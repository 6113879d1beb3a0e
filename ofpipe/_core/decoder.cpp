#include "decoder.h"

namespace ofpipe {
namespace {

bool lies_in(int start, int length, int total) {
  return start >= 0 && length >= 1 && length <= total && start <= total - length;
}

bool fits(const Crop& crop, int width, int height) {
  return lies_in(crop.x, crop.width, width) && lies_in(crop.y, crop.height, height) &&
         lies_in(crop.left, crop.out_width, crop.resized_width) &&
         lies_in(crop.top, crop.out_height, crop.resized_height) &&
         crop.out_width <= Decoder::kMaxOutputSide && crop.out_height <= Decoder::kMaxOutputSide;
}

bool goes_height_first(const Crop& crop, Resampling resampling) {
  // It is the quicker order for a strong reduction. A triangle has no overshoot to clip, and the
  // rounding between the passes averages out over so many taps.
  const bool is_triangle =
      resampling.antialias && resampling.interpolation == Interpolation::kBilinear;
  if (is_triangle && crop.width / 4 >= crop.resized_width && crop.height / 4 >= crop.resized_height)
    return true;
  const int64_t height_lost = int64_t{crop.height} - crop.resized_height;
  const int64_t width_lost = int64_t{crop.width} - crop.resized_width;
  return resampling.tall_first && height_lost > 0 && height_lost > 2 * width_lost;
}

}  // namespace

Status Decoder::survey(const Header& header, size_t bytes_per_point,
                       std::vector<uint64_t>& points) {
  if (!tables_.assign(header)) return Status::kUnsupported;
  scan_.assign(header.scan);
  return walker_.walk(header, tables_, scan_, bytes_per_point, points);
}

Status Decoder::decode(const Kernels& kernels, Bytes file, Bytes seek_points, const Crop& crop,
                       Resampling resampling, const PixelFormat& format, uint8_t* out) {
  Header header;
  if (!parse_header(file, header) || !tables_.assign(header)) return Status::kUnsupported;
  const Orientation orientation(crop.orientation);
  const int width = orientation.transposed ? header.height : header.width;
  const int height = orientation.transposed ? header.width : header.height;
  if (!fits(crop, width, height)) return Status::kBadCrop;

  // Only what the filters read is decoded.
  Rect needed;
  const Filter *horizontal = nullptr, *vertical = nullptr;
  if (crop.resized_width != crop.width || crop.resized_height != crop.height || crop.flip) {
    horizontal = &horizontal_.build({crop.width, crop.resized_width, crop.left, crop.out_width},
                                    resampling, crop.flip, true);
    vertical = &vertical_.build({crop.height, crop.resized_height, crop.top, crop.out_height},
                                resampling, false, false);
    needed = {crop.x + horizontal->begin, crop.y + vertical->begin,
              horizontal->end - horizontal->begin, vertical->end - vertical->begin};
  } else {
    needed = {crop.x + crop.left, crop.y + crop.top, crop.out_width, crop.out_height};
  }
  const Rect stored = orientation.to_stored(needed, width, height);
  const int components = format.color == Color::kGray ? 1 : header.component_count;
  scan_.assign(header.scan);
  const Status status =
      window_decoder_.decode(kernels, header, tables_, scan_, seek_points, stored, components);
  if (status != Status::kOk) return status;

  rows_.start(kernels, header, window_decoder_.planes(), stored, components, orientation);
  writer_.start(kernels, format, components, crop.out_width, crop.out_height, out);
  if (horizontal) {
    resizer_.run(kernels, *horizontal, *vertical, goes_height_first(crop, resampling), components,
                 rows_, writer_);
  } else {
    for (int y = 0; y < crop.out_height; ++y) writer_.write_row(y, rows_.row(y));
  }
  return Status::kOk;
}

}  // namespace ofpipe
