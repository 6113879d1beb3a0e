// The core's view of an Output (ofpipe/_backends/output.py), and of the programs that lead to it.
#pragma once

#include <optional>

#include "augment/augmenter.h"
#include "augment/finisher.h"
#include "bindings/samples.h"
#include "decoder.h"

namespace ofpipe {

using Crops = Array<const int32_t, nb::shape<-1, sizeof(Crop) / sizeof(int32_t)>>;
using Places = Array<const int64_t, nb::shape<-1, 2>>;
using Operations = Array<const double, nb::shape<-1, sizeof(Operation) / sizeof(double)>>;

inline Program program_of(const Operations& operations, int64_t start, int64_t end) {
  const auto* const first = reinterpret_cast<const Operation*>(operations.data());
  return {first + start, first + end};
}

struct Programs {
  Operations operations;
  Array<const int64_t, nb::shape<-1, 2>> spans;  // for each row, its first operation and its end
  Array<const float, nb::shape<Finisher::kQuantiles>> quantiles;

  Program of(int64_t row) const { return program_of(operations, spans(row, 0), spans(row, 1)); }

  // Gives the size of the result.
  Size checked(int64_t row, Size size) const;
};

// Images in blocks of memory; row i lies at the (block, offset) in row i of `places`.
class PlacedImages {
 public:
  PlacedImages(Places places, const nb::list& blocks, int flags)
      : places_(places), blocks_(blocks, flags) {}

  size_t total_size() const;
  void require_room_for(int64_t row, int64_t size) const;
  uint8_t* at(int64_t row) const {
    return const_cast<uint8_t*>(blocks_[places_(row, 0)].data) + places_(row, 1);
  }

 private:
  Places places_;
  HeldBuffers blocks_;
};

class Target {
 public:
  Target(Crops crops, Places places, const nb::list& blocks, const Resampling& resampling,
         const PixelFormat& format, std::optional<Programs> programs);

  // For the result of the row's program on its crop, or on an image of `size`.
  void require_room_for(int64_t row) const;
  void require_room_for(int64_t row, Size size) const;

  Request request(int64_t row) const { return {crop(row), resampling_, format_.needs_only_luma()}; }
  Size crop_size(int64_t row) const { return {crop(row).out_width, crop(row).out_height}; }
  Program program(int64_t row) const { return programs_ ? programs_->of(row) : Program{}; }

  // With the image that the decoder has open.
  Status fill(const Kernels& kernels, Decoder& decoder, Bytes seek_points, int64_t row,
              StageClock& augmenting) const;

  // Runs the row's program, or the end of it, on the image that the augmenter has started on.
  void augment(const Kernels& kernels, Augmenter& augmenter, Program program, int64_t row) const;

  void finish(const Kernels& kernels, const ErasedTile& own, const ErasedTile& other,
              const Mixture& mixture, int64_t row) const;

 private:
  Crop crop(int64_t row) const { return load<Crop>(&crops_(row, 0)); }

  Crops crops_;
  PlacedImages images_;
  Resampling resampling_;
  PixelFormat format_;
  std::optional<Programs> programs_;
};

// This thread's own.
Augmenter& own_augmenter();

}  // namespace ofpipe
