// A decoded window as rows of RGB or gray planes.
#pragma once

#include "jpeg/window_decoder.h"

namespace ofpipe {

class WindowRows {
 public:
  // `decoder` has started on `window`; `components` is 1 for luma alone, or 3.
  void start(const Kernels& kernels, const Header& header, WindowDecoder& decoder, Rect window,
             int components);

  // Rows are asked for from the top. Gives a pointer per component, valid until the next call.
  const uint8_t* const* row(int y);

  // The same into planes that have room for whole vectors.
  void write_row(int y, uint8_t* const* planes);

 private:
  const uint8_t* chroma_row(int component, int y);
  const uint8_t* upsample(int component, int y);

  const Kernels* kernels_ = nullptr;
  const Header* header_ = nullptr;
  WindowDecoder* decoder_ = nullptr;
  Rect window_ = {};
  int components_ = 0;

  Scratch memory_;
  uint8_t *chroma_[3] = {}, *rgb_[3] = {};
};

}  // namespace ofpipe
