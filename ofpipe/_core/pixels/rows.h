// A decoded window as rows of RGB or gray planes.
#pragma once

#include "augment/tile.h"
#include "jpeg/window_decoder.h"
#include "pixels/packed.h"

namespace ofpipe {

class WindowRows {
 public:
  // `decoder` has started on `window`; `components` is 1 for luma alone, or 3.
  void start(const Kernels& kernels, const Header& header, PlaneSource& decoder, Rect window,
             int components);

  // Or a window of packed pixels, with all their components.
  void start(const Kernels& kernels, const Packing& packing, PackedRows& packed, Rect window);

  // Or a window of what `hold` has kept.
  void start_held(Rect window, int components);

  // Or a window of the first planes of a tile.
  void start_on(Tile image, Rect window, int components);

  // Takes all rows of the window that was started, for several readers.
  void hold();

  // Until the next start, the three components become one plane of Pillow's gray.
  void turn_gray() { is_gray_ = true; }

  // Rows are asked for from the top. Gives a pointer per component, valid until the next call.
  const uint8_t* const* row(int y);

  // Whether those stay valid until the next start.
  bool has_all_rows() const { return corner_ && !is_gray_; }

  // The same into planes that have room for whole vectors.
  void write_row(int y, uint8_t* const* planes);

 private:
  void begin(const Kernels& kernels, Rect window, int components);
  const uint8_t* const* components_of(int y);
  void decode_row(int y, uint8_t* const* planes);
  const uint8_t* chroma_row(int component, int y);
  const uint8_t* upsample(int component, int y);

  const Kernels* kernels_ = nullptr;
  const Header* header_ = nullptr;
  PlaneSource* decoder_ = nullptr;
  PackedRows* packed_ = nullptr;  // in place of those two
  Packing packing_ = {};
  Rect window_ = {};
  int components_ = 0;

  Scratch memory_;
  uint8_t *chroma_[3] = {}, *rgb_[3] = {};

  bool is_gray_ = false;
  // Where the window starts if it is in memory, and the steps to the next row and component.
  const uint8_t* corner_ = nullptr;
  size_t row_step_ = 0, component_step_ = 0;

  Rect held_window_ = {};
  Scratch held_memory_;
  uint8_t* held_ = nullptr;  // by row, then component
  size_t held_pitch_ = 0;
  const uint8_t* held_row_[3] = {};
};

}  // namespace ofpipe
