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
  static constexpr size_t kQuantiles = 1 << 13;

  // `quantiles` are those of the normal distribution, from which noise is picked. Both tiles have
  // one size and need no margin, and the box lies in it.
  void write(const Kernels& kernels, const PixelFormat& format, const float* quantiles,
             const ErasedTile& own, const ErasedTile& other, const Mixture& mixture, uint8_t* out);

 private:
  // Rows of one plane, or of all three interleaved: what lies side by side in the output.
  struct Strip {
    int plane, top, rows;
  };

  void write_strip(Strip strip, const ErasedTile& own, const ErasedTile& other,
                   const Mixture& mixture, uint8_t* out);
  const uint8_t* samples_of(Tile tile, Strip strip, uint8_t* room) const;
  void erase(const Operation& erasure, Strip strip, float* values) const;

  const Kernels* kernels_ = nullptr;
  const PixelFormat* format_ = nullptr;
  const float* quantiles_ = nullptr;
  int channels_ = 0, row_length_ = 0;  // of a strip
  RowValues values_ = {};
  Scratch memory_;
};

}  // namespace ofpipe
