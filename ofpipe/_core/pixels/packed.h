// Rows whose pixels have their samples side by side, as a PNG file and Pillow have them.
#pragma once

#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

struct Packing {
  int samples;     // in a pixel: gray or red, green and blue, and then perhaps one that is dropped
  int depth;       // in bits. Of 16, the high byte comes first, and is all that counts
  int components;  // 1 or 3, of the result
  const uint8_t (*table)[256];  // if there is one: by component, the level of a single sample
};

class PackedRows {
 public:
  // They are asked for from the top. Each is valid until the next call, and may be read to
  // Scratch::kMargin bytes past its end.
  virtual const uint8_t* row(int y) = 0;

 protected:
  ~PackedRows() = default;
};

// Of an image that lies in memory without gaps.
class RowsInMemory final : public PackedRows {
 public:
  void start(Bytes pixels, size_t row_size) { pixels_ = pixels, row_size_ = row_size; }
  const uint8_t* row(int y) override;

 private:
  Bytes pixels_;
  size_t row_size_ = 0;
  Scratch copy_;
};

// Gives a byte for each of `count` samples of 1, 2, 4 or 8 bits, from number `first` on.
void widen_samples(const uint8_t* row, int depth, int first, int count, uint8_t* out);

// Gives `count` pixels from number `first` on, in planes that have room for whole vectors.
void unpack(const Kernels& kernels, const Packing& packing, const uint8_t* row, int first,
            int count, uint8_t* const* planes);

}  // namespace ofpipe
