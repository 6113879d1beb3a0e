// Rows of 8-bit planes into an output image: orientation, channel order, layout, type and
// normalization.
#pragma once

#include "kernels/kernels.h"
#include "memory.h"
#include "pixels/orientation.h"

namespace ofpipe {

enum class Color : int32_t { kRgb, kBgr, kGray };

struct PixelFormat {
  Color color;
  Element element;
  bool channels_last;
  float scale[3], bias[3];     // by output channel; unused for kUint8
  bool past_cache = false;     // for a batch that the cache cannot hold anyway
  bool gray_from_rgb = false;  // Pillow's gray in every channel; else kGray is the file's luma

  bool needs_only_luma() const { return color == Color::kGray && !gray_from_rgb; }
  int channels() const { return color == Color::kGray ? 1 : 3; }
  size_t pixel_size() const { return channels() * element_size(element); }
};

class ImageWriter {
 public:
  // One plane stands for all three channels where the format has three. The size is the output's.
  void start(const Kernels& kernels, const PixelFormat& format, Orientation orientation, int planes,
             int width, int height, uint8_t* out);
  // Takes the rows before they are turned, from the top.
  void write_row(int y, const uint8_t* const* planes);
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
  Affine affines_[3] = {};
  uint8_t *out_ = nullptr, *row_ = nullptr, *turned_ = nullptr, *columns_ = nullptr;
  Scratch row_memory_, column_memory_;
};

}  // namespace ofpipe
