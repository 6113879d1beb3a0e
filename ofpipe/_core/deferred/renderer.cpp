#include "deferred/renderer.h"

#include "jpeg/markers.h"

namespace ofpipe {
namespace {

const PixelFormat kPlanar = {{Color::kRgb, Element::kUint8, false}};

// After any other marker, or none, libjpeg may still fail.
bool ends_tidily(Bytes file, const uint8_t* scan_end) {
  return file.data + file.size - scan_end >= 2 && scan_end[1] == kEndOfImage;
}

}  // namespace

bool Renderer::check(const Kernels& kernels, Bytes file, size_t bytes_per_point, size_t most_scans,
                     std::vector<uint64_t>& points) {
  points.clear();
  const Status status =
      decoder_.open(kernels, file) ? decoder_.find_seek_points(bytes_per_point, points)
      : decoder_.open_progressive(kernels, file, most_scans, false) ? decoder_.check_progressive()
                                                                    : Status::kUnsupported;
  return status == Status::kOk && ends_tidily(file, decoder_.end_of_scans());
}

Status Renderer::render(const Kernels& kernels, Origin& origin, const std::vector<View>& views) {
  kernels_ = &kernels;
  const std::lock_guard guard(origin.lock);
  const DecoderUse use(decoder_);
  if (!origin.kept) {
    if (const Status status = prepare(origin, views); status != Status::kOk) return status;
  }
  const Tile source = {origin.size, origin.kept};
  for (const View& view : views) {
    const Status status = render(view, source, origin.findings);
    if (status != Status::kOk) return status;
  }
  return Status::kOk;
}

bool Renderer::open(const Origin& origin) {
  if (origin.pixel_size) {
    decoder_.open_pixels(*kernels_, origin.data, origin.size);
    return true;
  }
  if (is_png(origin.data)) {
    return decoder_.open_png(*kernels_, origin.data, true) &&
           (!origin.findings.size || decoder_.png().use_inflated(origin.findings));
  }
  return origin.findings.size ? decoder_.open(*kernels_, origin.data)
                              : decoder_.open_progressive(*kernels_, origin.data, SIZE_MAX, true);
}

Status Renderer::prepare(Origin& origin, const std::vector<View>& views) {
  if (!open(origin)) return Status::kUnsupported;
  const auto [width, height] = origin.size;
  if (decoder_.header().width != width || decoder_.header().height != height) {
    return Status::kBadCrop;
  }
  requests_.clear();
  size_t area = 0;
  for (const View& view : views) {
    const Stage& first = view.plan.stages.front();
    requests_.push_back({first.crop, first.resampling, view.format->needs_only_luma()});
    area += Size{first.crop.width, first.crop.height}.area();
  }
  const bool is_used_again = origin.decoded_area > 0;
  const bool has_seek_points = origin.findings.size && !is_png(origin.data);
  origin.decoded_area += has_seek_points ? area : origin.size.area();
  if (is_used_again && origin.decoded_area >= origin.size.area()) {
    uint8_t* const memory = origin.kept_memory.reserve(3 * origin.size.area());
    const Crop all = {0, 0, width, height, width, height, 0, 0, width, height, 0, 1};
    const Status status = decoder_.decode(origin.findings, all, {}, kPlanar, memory);
    if (status == Status::kOk) origin.kept = memory;
    return status;
  }
  return views.size() > 1 ? decoder_.prepare(origin.findings, requests_) : Status::kOk;
}

Status Renderer::render(const View& view, Tile source, Bytes seek_points) {
  int turn = 0;
  for (const Stage& stage : view.plan.stages) {
    const auto write = [&](const PixelFormat& format, uint8_t* out) {
      return source.samples
                 ? decoder_.resize(*kernels_, source, stage.crop, stage.resampling, format, out)
                 : decoder_.decode(seek_points, stage.crop, stage.resampling, format, out);
    };
    if (&stage == &view.plan.stages.back() && stage.calls.empty()) {
      return write(*view.format, view.out);
    }
    Augmenter& augmenter = augmenters_[turn ^= 1];
    const Tile tile = augmenter.start({stage.crop.out_width, stage.crop.out_height});
    if (const Status status = write(kPlanar, tile.samples); status != Status::kOk) return status;
    source = run(stage.calls, augmenter, tile);
  }
  const ErasedTile result = {source, {}};
  finisher_.write(*kernels_, *view.format, nullptr, result, result, {}, view.out);
  return Status::kOk;
}

Tile Renderer::run(const std::vector<Call>& calls, Augmenter& augmenter, Tile tile) {
  for (const Call& call : calls) {
    if (call.is(Call::kTable)) {
      for (int c = 0; c < 3; ++c)
        kernels_->look_up(call.table + 256 * c, tile.area(), tile.plane(c));
    } else {
      const Operation* const operation = &call;
      tile = augmenter.run(*kernels_, {operation, operation + 1});
    }
  }
  return tile;
}

}  // namespace ofpipe
