#include "geometry.h"

#include <utility>

#include "jpeg/reduction.h"

namespace ofpipe {
namespace {

bool lies_in(int start, int length, int total) {
  return start >= 0 && length >= 1 && length <= total && start <= total - length;
}

// Pillow's order, in the upright image.
bool goes_height_first(const Crop& crop, Resampling resampling) {
  const int64_t height_lost = int64_t{crop.height} - crop.resized_height;
  const int64_t width_lost = int64_t{crop.width} - crop.resized_width;
  if (height_lost <= 0 || resampling.height_first == HeightFirst::kNever) return false;
  return resampling.height_first == HeightFirst::kIfThin ? crop.height > int64_t{100} * crop.width
                                                         : height_lost > 2 * width_lost;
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

  Side(int upright_start, int image_length, Axis upright, Margins margins, int reduction)
      : axis(upright) {
    const int first = axis.mirrored ? image_length - upright_start - axis.source : upright_start;
    const int end = first + axis.source;
    start = first / reduction;
    axis.source = ceil_div(end, reduction) - start;
    axis.spare_before = static_cast<double>(first % reduction) / reduction;
    axis.spare_after = static_cast<double>(round_up(end, reduction) - end) / reduction;
    if (axis.mirrored) std::swap(axis.spare_before, axis.spare_after);
    axis.spare_before += margins.before, axis.spare_after += margins.after;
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
  if (!crop.fits(width, height)) return {};
  const int reduction = reduction_for(crop, resampling);
  Side across(crop.x, width,
              {crop.width, crop.resized_width, crop.left, crop.out_width, orientation.mirror_x},
              resampling.across, reduction);
  Side down(crop.y, height,
            {crop.height, crop.resized_height, crop.top, crop.out_height, orientation.mirror_y},
            resampling.down, reduction);
  if (orientation.transposed) std::swap(across, down);
  return Geometry{reduction, across, down};
}

}  // namespace

bool Crop::fits(int upright_width, int upright_height) const {
  return lies_in(x, width, upright_width) && lies_in(y, height, upright_height) &&
         lies_in(left, out_width, resized_width) && lies_in(top, out_height, resized_height) &&
         out_width <= kMaxOutputSide && out_height <= kMaxOutputSide;
}

std::optional<Footprint> footprint_of(const Header& header, const Crop& crop,
                                      Resampling resampling) {
  const auto geometry = geometry_of(header, crop, resampling);
  if (!geometry) return {};
  const auto& [reduction, across, down] = *geometry;
  return Footprint{{across.start, down.start, across.axis.source, down.axis.source}, reduction};
}

std::optional<Route> RouteBuilder::build(const Header& header, const Crop& crop,
                                         Resampling resampling, bool is_horizontal) {
  const auto geometry = geometry_of(header, crop, resampling);
  if (!geometry) return {};
  const auto& [reduction, across, down] = *geometry;
  Orientation orientation = Orientation::of_exif(crop.orientation);
  orientation.mirror_x ^= crop.flip != 0;
  if (!is_resized(crop, resampling)) {
    const Rect window = {across.output_start(), down.output_start(), across.axis.count,
                         down.axis.count};
    return Route{{window, reduction}, nullptr, nullptr, false, orientation};
  }
  // A filter mirrors its output for nothing.
  const bool reversed = !orientation.transposed && std::exchange(orientation.mirror_x, false);
  const Filter& horizontal = horizontal_.get(across.axis, resampling, reversed, is_horizontal);
  const Filter& vertical = vertical_.get(down.axis, resampling, false, false);
  const Rect window = {across.start + horizontal.begin, down.start + vertical.begin,
                       horizontal.end - horizontal.begin, vertical.end - vertical.begin};
  const bool height_first = goes_height_first(crop, resampling) != orientation.transposed;
  return Route{{window, reduction}, &horizontal, &vertical, height_first, orientation};
}

}  // namespace ofpipe
