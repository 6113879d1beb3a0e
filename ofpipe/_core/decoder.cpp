#include "decoder.h"

#include <algorithm>

#include "jpeg/reduction.h"

namespace ofpipe {

bool Decoder::open(const Kernels& kernels, Bytes file) {
  kernels_ = &kernels, held_ = {}, packed_ = nullptr;
  if (!parse_header(file, header_) || !tables_.assign(header_)) return false;
  scan_.assign(kernels, header_.scan);
  return true;
}

bool Decoder::open_progressive(const Kernels& kernels, Bytes file, size_t most_scans,
                               bool is_checked) {
  kernels_ = &kernels, held_ = {}, packed_ = nullptr;
  return parse_frame(file, header_) && header_.has_several_scans &&
         progressive_.open(kernels, file, most_scans, is_checked);
}

bool Decoder::open_png(const Kernels& kernels, Bytes file, bool is_checked) {
  if (!png_.open(kernels, file, is_checked)) return false;
  open_packed(kernels, png_, png_.packing(), png_.header());
  return true;
}

void Decoder::open_pixels(const Kernels& kernels, Bytes pixels, Size size) {
  const int pixel_size = static_cast<int>(pixels.size / size.area());
  pixels_.start(pixels, static_cast<size_t>(size.width) * pixel_size);
  open_packed(kernels, pixels_, {pixel_size, 8, std::min(pixel_size, 3), nullptr}, size);
}

void Decoder::open_packed(const Kernels& kernels, PackedRows& rows, const Packing& packing,
                          Size size) {
  kernels_ = &kernels, held_ = {}, packed_ = &rows, packing_ = packing;
  header_.width = size.width, header_.height = size.height;
  header_.component_count = packing.components, header_.has_several_scans = false;
}

Resampling Decoder::as_decoded(Resampling resampling) const {
  if (packed_) resampling.reducing_gap = 0;
  return resampling;
}

int Decoder::components_for(bool needs_only_luma) const {
  return needs_only_luma && !packed_ ? 1 : header_.component_count;
}

Status Decoder::find_seek_points(size_t bytes_per_point, std::vector<uint64_t>& points) {
  return walker_.walk(header_, tables_, scan_, bytes_per_point, points);
}

Status Decoder::prepare(Bytes seek_points, const std::vector<Request>& requests) {
  constexpr int64_t kMostHeldPixels = 1 << 24;  // for each thread
  Region all = {};
  int64_t separately = 0;
  for (const Request& request : requests) {
    const auto footprint = footprint_of(header_, request.crop, as_decoded(request.resampling));
    if (!footprint) return Status::kBadCrop;
    const Region region = {footprint->window, footprint->reduction,
                           components_for(request.needs_only_luma)};
    if (separately == 0) all = region;
    if (!region.is_decoded_like(all)) continue;
    all.window = union_of(all.window, region.window);
    // Without seek points, each window costs most of what the whole image does.
    const bool costs_all = header_.has_several_scans || packed_ == &png_;
    separately += area_of(costs_all ? Rect{0, 0, header_.width, header_.height} : region.window);
  }
  if (area_of(all.window) >= std::min(separately, kMostHeldPixels)) return Status::kOk;
  if (const Status status = start_rows(seek_points, all); status != Status::kOk) return status;
  rows_.hold();
  held_ = all;
  return finish_rows();
}

Status Decoder::start_rows(Bytes seek_points, const Region& region) {
  if (region.is_decoded_like(held_) &&
      area_of(union_of(held_.window, region.window)) == area_of(held_.window)) {
    rows_.start_held(region.window, region.components);
    return Status::kOk;
  }
  if (packed_) {
    const auto [x, y, width, height] = region.window;
    if (packed_ == &png_ && !png_.start({x + width, y + height})) return Status::kUnsupported;
    rows_.start(*kernels_, packing_, *packed_, region.window);
    return Status::kOk;
  }
  if (region.reduction > 1) reduced_ = reduced(header_, region.reduction);
  const Header& header = region.reduction > 1 ? reduced_ : header_;
  if (header.has_several_scans) {
    progressive_.start(header, region.window, region.components);
    rows_.start(*kernels_, header, progressive_, region.window, region.components);
    return Status::kOk;
  }
  const Status status = window_decoder_.start(*kernels_, {&header, &tables_, &scan_, seek_points},
                                              region.window, region.components);
  if (status != Status::kOk) return status;
  rows_.start(*kernels_, header, window_decoder_, region.window, region.components);
  return Status::kOk;
}

Status Decoder::finish_rows() {
  if (packed_) return Status::kOk;
  return header_.has_several_scans ? progressive_.finish() : window_decoder_.status();
}

Status Decoder::decode(Bytes seek_points, const Crop& crop, Resampling resampling,
                       const PixelFormat& format, uint8_t* out) {
  const auto route = routes_.build(header_, crop, as_decoded(resampling), true);
  if (!route) return Status::kBadCrop;
  const Rect window = route->window;
  const int components = components_for(format.needs_only_luma());
  const Status status = start_rows(seek_points, {window, route->reduction, components});
  if (status != Status::kOk) return status;

  const int planes = format.gray_from_rgb || format.needs_only_luma() ? 1 : components;
  if (planes < components) rows_.turn_gray();
  write(*route, planes, crop, format, out);
  return finish_rows();
}

Status Decoder::resize(const Kernels& kernels, Tile image, const Crop& crop, Resampling resampling,
                       const PixelFormat& format, uint8_t* out) {
  kernels_ = &kernels;
  Header sides;
  sides.width = image.width, sides.height = image.height;
  const auto route = routes_.build(sides, crop, resampling, true);
  if (!route) return Status::kBadCrop;
  rows_.start_on(image, route->window, format.channels());
  write(*route, format.channels(), crop, format, out);
  return Status::kOk;
}

void Decoder::write(const Route& route, int planes, const Crop& crop, const PixelFormat& format,
                    uint8_t* out) {
  const Kernels& kernels = *kernels_;
  writer_.start(kernels, format, route.orientation, planes, crop.out_width, crop.out_height, out);
  if (route.horizontal) {
    resizer_.run(kernels, *route.horizontal, *route.vertical, route.height_first, planes, rows_,
                 writer_);
  } else {
    for (int y = 0; y < route.window.height; ++y) writer_.write_row(y, rows_.row(y));
  }
  writer_.finish();
}

}  // namespace ofpipe
