// Rows of 8-bit planes into an output image: orientation, channel order, layout, type and
// normalization.
#pragma once

#include "kernels/kernels.h"
#include "memory.h"
#include "pixels/orientation.h"

namespace ofpipe {

class ImageWriter {
 public:
  // One plane stands for all three channels where the format has three. The size is the output's.
  // The format must last until the image is written.
  void start(const Kernels& kernels, const PixelFormat& format, Orientation orientation, int planes,
             int width, int height, uint8_t* out);
  // Takes the rows before they are turned, from the top.
  void write_row(int y, const uint8_t* const* planes);
  // Whether `write_blend` may stand in for that. It takes the planes `plane_size` apart.
  bool takes_blends() const;
  void write_blend(int y, const RowBlend& blend, int plane_size);
  void finish() const { kernels_->finish_writes(); }

 private:
  size_t padded_width() const;
  void write_columns();
  void write_turned(int y, const uint8_t* const* planes);

  Orientation orientation_ = {};
  const Kernels* kernels_ = nullptr;
  Element element_ = Element::kUint8;
  bool interleaved_ = false, past_cache_ = false;
  int planes_ = 0, channels_ = 0, width_ = 0, height_ = 0;
  int plane_of_[3] = {};
  RowValues values_[3] = {};
  uint8_t *out_ = nullptr, *row_ = nullptr, *turned_ = nullptr, *columns_ = nullptr;
  Scratch row_memory_, column_memory_;
};

}  // namespace ofpipe
