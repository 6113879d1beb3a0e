#include "bindings/target.h"

namespace ofpipe {
namespace {

// Takes a flip, or a frame within the image, into the crop, so that no pixel is made in vain.
bool absorbs(Crop& crop, const Operation& operation) {
  if (operation.kind() == Operation::kFlip && operation.arguments[0] == 0) {
    crop.flip = !crop.flip;
    return true;
  }
  if (operation.kind() != Operation::kReframe) return false;
  const int left = operation.integer(0), top = operation.integer(1);
  const int width = operation.integer(2), height = operation.integer(3);
  const int right = crop.out_width - left - width, bottom = crop.out_height - top - height;
  if (std::min({left, top, right, bottom}) < 0) return false;
  if (int64_t{crop.left} + crop.out_width > INT32_MAX) return false;  // it fits no image
  if (int64_t{crop.top} + crop.out_height > INT32_MAX) return false;
  crop.left += crop.flip ? right : left, crop.top += top;
  crop.out_width = width, crop.out_height = height;
  return true;
}

}  // namespace

Size Programs::checked(int64_t row, Size size) const {
  require(static_cast<size_t>(row) < spans.shape(0), "a row has no program");
  const int64_t start = spans(row, 0), end = spans(row, 1);
  require(start >= 0 && end >= start && lies_in(operations.shape(0), start, end - start),
          "a program lies outside the operations");
  require(of(row).fits(size), "an augmentation's settings are out of range");
  return size;
}

size_t PlacedImages::total_size() const {
  size_t size = 0;
  for (size_t i = 0; i < blocks_.size(); ++i) size += blocks_[i].size;
  return size;
}

void PlacedImages::require_room_for(int64_t row, int64_t size) const {
  require(static_cast<size_t>(row) < places_.shape(0), "a sample names no row");
  require(static_cast<size_t>(places_(row, 0)) < blocks_.size() &&
              lies_in(blocks_[places_(row, 0)].size, places_(row, 1), size),
          "an image lies outside its block");
}

Target::Target(Crops crops, Places places, const nb::list& blocks, const Resampling& resampling,
               const PixelFormat& format, std::optional<Programs> programs)
    : crops_(crops),
      images_(places, blocks, PyBUF_WRITABLE),
      resampling_(resampling),
      format_(format),
      programs_(std::move(programs)) {
  require(places.shape(0) == crops.shape(0), "crops and places differ in length");
  require(!programs_ || format.color != Color::kBgr, "BGR images cannot be augmented");
  format_.past_cache = images_.total_size() > kMostCachedBytes;
}

void Target::require_room_for(int64_t row) const {
  require(static_cast<size_t>(row) < crops_.shape(0), "a sample names no row");
  require_room_for(row, crop_size(row));
}

void Target::require_room_for(int64_t row, Size size) const {
  const auto is_side = [](int side) { return side > 0 && side <= Decoder::kMaxOutputSide; };
  require(is_side(size.width) && is_side(size.height), "an output side is out of range");
  if (programs_) size = programs_->checked(row, size);
  images_.require_room_for(row, size.area() * format_.pixel_size());
  require(reinterpret_cast<uintptr_t>(images_.at(row)) % element_size(format_.element) == 0,
          "an image is misaligned");
}

Status Target::fill(const Kernels& kernels, Decoder& decoder, Bytes seek_points, int64_t row,
                    StageClock& augmenting) const {
  Crop wanted = crop(row);
  Program rest = program(row);
  while (!rest.empty() && absorbs(wanted, *rest.first)) ++rest.first;
  if (rest.empty()) {
    return decoder.decode(seek_points, wanted, resampling_, format_, images_.at(row));
  }
  Augmenter& augmenter = own_augmenter();
  const Tile tile = augmenter.start({wanted.out_width, wanted.out_height});
  const PixelFormat planar = {{Color::kRgb, Element::kUint8, false, false, format_.gray_from_rgb}};
  const Status status = decoder.decode(seek_points, wanted, resampling_, planar, tile.samples);
  const StageClock::Lap lap(augmenting);
  if (status == Status::kOk) augment(kernels, augmenter, rest, row);
  return status;
}

void Target::augment(const Kernels& kernels, Augmenter& augmenter, Program program,
                     int64_t row) const {
  const ErasedTile result = {augmenter.run(kernels, program.before_erasures()), program.erasures()};
  finish(kernels, result, result, {}, row);
}

void Target::finish(const Kernels& kernels, const ErasedTile& own, const ErasedTile& other,
                    const Mixture& mixture, int64_t row) const {
  thread_local Finisher finisher;
  const float* const quantiles = programs_ ? programs_->quantiles.data() : nullptr;
  finisher.write(kernels, format_, quantiles, own, other, mixture, images_.at(row));
}

Augmenter& own_augmenter() {
  thread_local Augmenter augmenter;
  return augmenter;
}

}  // namespace ofpipe
