// Gathers rows, so that their width can be resized side by side.
#pragma once

#include <array>

#include "kernels/kernels.h"
#include "memory.h"
#include "pixels/filter.h"

namespace ofpipe {

class StripResizer {
 public:
  // The filter has column weights, and lasts until the last `flush`.
  void start(const Kernels& kernels, const Filter& filter, int planes);

  // Room for the next row, if that has no memory of its own. The planes follow each other, and
  // each is a multiple of kWidestVector long.
  std::array<uint8_t*, 3> room() const;

  // The row must stay as it is until `flush` has written `out`.
  void add(const uint8_t* const* in, uint8_t* const* out);

  int rows() const { return strip_.rows; }
  bool is_full() const { return strip_.rows == RowStrip::kMostRows; }
  void flush();

 private:
  const Kernels* kernels_ = nullptr;
  const Filter* filter_ = nullptr;
  RowStrip strip_ = {};
  Scratch memory_;
  uint8_t* rooms_ = nullptr;
  size_t plane_size_ = 0, pitch_ = 0;
};

}  // namespace ofpipe
