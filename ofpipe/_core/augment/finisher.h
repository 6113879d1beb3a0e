// From tiles to an output image: normalizing, then erasing, then mixing with another image.
// Its twin in torch is ofpipe/_pipeline/torch_finish.py.
#pragma once

#include "augment/tile.h"
#include "pixels/writer.h"

namespace ofpipe {

struct ErasedTile {
  Tile tile;
  Program erasures;
};

// The image gets the other's pixels within the box. Without a box it is blended with the other.
struct Mixture {
  double own_share = 1;
  int x = 0, y = 0, width = 0, height = 0;
};

class Finisher {
 public:
  static constexpr size_t kQuantiles = 1 << 16;

  // `quantiles` are those of the normal distribution, from which noise is picked. Both tiles have
  // one size, and the box lies in it.
  void write(const Kernels& kernels, const PixelFormat& format, const float* quantiles,
             const ErasedTile& own, const ErasedTile& other, const Mixture& mixture, uint8_t* out);

 private:
  // One row as floats, laid out as the output is.
  struct Row {
    ImageWriter writer;
    Scratch memory;
    float* values = nullptr;
  };

  void compute(const ErasedTile& image, int y, Row& row) const;
  void erase(const Operation& erasure, int y, float* values) const;

  ImageWriter writer_;
  Row own_, other_;
  const PixelFormat* format_ = nullptr;
  const float* quantiles_ = nullptr;
  int pixel_step_ = 0, channel_step_ = 0;
};

}  // namespace ofpipe
