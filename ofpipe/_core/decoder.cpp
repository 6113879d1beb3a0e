#include "decoder.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "jpeg/reduction.h"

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

// There the stored height first is the quicker order. A triangle has no overshoot to clip, and the
// rounding between the passes averages out over so many taps.
bool shrinks_strongly(Axis across, Axis down, Resampling resampling) {
  return resampling.antialias && resampling.interpolation == Interpolation::kBilinear &&
         across.source / 4 >= across.resized && down.source / 4 >= down.resized;
}

// Pillow's order, in the upright image.
bool goes_height_first(const Crop& crop, Resampling resampling) {
  const int64_t height_lost = int64_t{crop.height} - crop.resized_height;
  const int64_t width_lost = int64_t{crop.width} - crop.resized_width;
  return resampling.tall_first && height_lost > 0 && height_lost > 2 * width_lost;
}

int reduction_for(const Crop& crop, Resampling resampling) {
  const double shrinkage = std::min(static_cast<double>(crop.width) / crop.resized_width,
                                    static_cast<double>(crop.height) / crop.resized_height);
  int factor = resampling.reducing_gap >= 1 ? kMostReduction : 1;
  while (factor > 1 && shrinkage < factor * resampling.reducing_gap) factor /= 2;
  return factor;
}

// One direction of a crop, among the samples as they are stored and decoded.
struct Side {
  int start;
  Axis axis;

  Side(int upright_start, int image_length, Axis upright, int reduction) : axis(upright) {
    const int first = axis.mirrored ? image_length - upright_start - axis.source : upright_start;
    const int end = first + axis.source;
    start = first / reduction;
    axis.source = ceil_div(end, reduction) - start;
    axis.spare_before = static_cast<double>(first % reduction) / reduction;
    axis.spare_after = static_cast<double>(round_up(end, reduction) - end) / reduction;
    if (axis.mirrored) std::swap(axis.spare_before, axis.spare_after);
  }

  // Where the output lies if nothing is resized.
  int output_start() const {
    return start + (axis.mirrored ? axis.source - axis.offset - axis.count : axis.offset);
  }
};

// A crop among the samples as they are stored.
struct Geometry {
  int reduction;
  Side across, down;
};

std::optional<Geometry> geometry_of(const Header& header, const Crop& crop, Resampling resampling) {
  const Orientation orientation = Orientation::of_exif(crop.orientation);
  const int width = orientation.transposed ? header.height : header.width;
  const int height = orientation.transposed ? header.width : header.height;
  if (!fits(crop, width, height)) return {};
  const int reduction = reduction_for(crop, resampling);
  Side across(crop.x, width,
              {crop.width, crop.resized_width, crop.left, crop.out_width, orientation.mirror_x},
              reduction);
  Side down(crop.y, height,
            {crop.height, crop.resized_height, crop.top, crop.out_height, orientation.mirror_y},
            reduction);
  if (orientation.transposed) std::swap(across, down);
  return Geometry{reduction, across, down};
}

int64_t area_of(Rect rect) { return int64_t{rect.width} * rect.height; }

Rect union_of(Rect a, Rect b) {
  const int x = std::min(a.x, b.x), y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x,
          std::max(a.y + a.height, b.y + b.height) - y};
}

}  // namespace

bool Decoder::open(const Kernels& kernels, Bytes file) {
  kernels_ = &kernels, held_ = {};
  if (!parse_header(file, header_) || !tables_.assign(header_)) return false;
  scan_.assign(kernels, header_.scan);
  return true;
}

Status Decoder::survey(size_t bytes_per_point, std::vector<uint64_t>& points) {
  return walker_.walk(header_, tables_, scan_, bytes_per_point, points);
}

Status Decoder::prepare(Bytes seek_points, const std::vector<Request>& requests) {
  constexpr int64_t kMostHeldPixels = 1 << 24;  // for each thread
  Region all = {};
  int64_t separately = 0;
  for (const Request& request : requests) {
    const auto geometry = geometry_of(header_, request.crop, request.resampling);
    if (!geometry) return Status::kBadCrop;
    const auto& [reduction, across, down] = *geometry;
    const Region region = {{across.start, down.start, across.axis.source, down.axis.source},
                           reduction,
                           request.needs_only_luma ? 1 : header_.component_count};
    if (separately == 0) all = region;
    if (!region.is_decoded_like(all)) continue;
    all.window = union_of(all.window, region.window);
    separately += area_of(region.window);
  }
  if (area_of(all.window) >= std::min(separately, kMostHeldPixels)) return Status::kOk;
  if (const Status status = start_rows(seek_points, all); status != Status::kOk) return status;
  rows_.hold();
  held_ = all;
  return window_decoder_.status();
}

Status Decoder::start_rows(Bytes seek_points, const Region& region) {
  if (region.is_decoded_like(held_) &&
      area_of(union_of(held_.window, region.window)) == area_of(held_.window)) {
    rows_.start_held(region.window, region.components);
    return Status::kOk;
  }
  if (region.reduction > 1) reduced_ = reduced(header_, region.reduction);
  const Header& header = region.reduction > 1 ? reduced_ : header_;
  const Status status = window_decoder_.start(*kernels_, {&header, &tables_, &scan_, seek_points},
                                              region.window, region.components);
  if (status != Status::kOk) return status;
  rows_.start(*kernels_, header, window_decoder_, region.window, region.components);
  return Status::kOk;
}

Status Decoder::decode(Bytes seek_points, const Crop& crop, Resampling resampling,
                       const PixelFormat& format, uint8_t* out) {
  const Kernels& kernels = *kernels_;
  const auto geometry = geometry_of(header_, crop, resampling);
  if (!geometry) return Status::kBadCrop;
  const auto& [reduction, across, down] = *geometry;
  Orientation orientation = Orientation::of_exif(crop.orientation);
  orientation.mirror_x ^= crop.flip != 0;

  // Only what the filters read is decoded.
  Rect window;
  const Filter *horizontal = nullptr, *vertical = nullptr;
  if (crop.resized_width != crop.width || crop.resized_height != crop.height) {
    // A filter mirrors its output for nothing.
    const bool reversed = !orientation.transposed && std::exchange(orientation.mirror_x, false);
    horizontal = &horizontal_.build(across.axis, resampling, reversed, true);
    vertical = &vertical_.build(down.axis, resampling, false, false);
    window = {across.start + horizontal->begin, down.start + vertical->begin,
              horizontal->end - horizontal->begin, vertical->end - vertical->begin};
  } else {
    window = {across.output_start(), down.output_start(), across.axis.count, down.axis.count};
  }
  const int components = format.needs_only_luma() ? 1 : header_.component_count;
  const Status status = start_rows(seek_points, {window, reduction, components});
  if (status != Status::kOk) return status;

  const int planes = format.gray_from_rgb ? 1 : components;
  if (planes < components) rows_.turn_gray();
  writer_.start(kernels, format, orientation, planes, crop.out_width, crop.out_height, out);
  if (horizontal) {
    const bool height_first = shrinks_strongly(across.axis, down.axis, resampling) ||
                              goes_height_first(crop, resampling) != orientation.transposed;
    resizer_.run(kernels, *horizontal, *vertical, height_first, planes, rows_, writer_);
  } else {
    for (int y = 0; y < window.height; ++y) writer_.write_row(y, rows_.row(y));
  }
  writer_.finish();
  return window_decoder_.status();
}

}  // namespace ofpipe
