// A decoded window as rows of RGB or gray planes, upright.
#pragma once

#include "jpeg/window_decoder.h"

namespace ofpipe {

// What EXIF orientations 1 to 8 do to the stored image: transpose first, then mirror.
struct Orientation {
  bool transposed, mirror_x, mirror_y;

  explicit Orientation(int exif)
      : transposed(exif >= 5),
        mirror_x(exif == 2 || exif == 3 || exif == 6 || exif == 7),
        mirror_y(exif == 3 || exif == 4 || exif == 7 || exif == 8) {}

  // Where a window of the upright image lies in the stored one.
  Rect to_stored(Rect window, int upright_width, int upright_height) const {
    if (mirror_x) window.x = upright_width - window.x - window.width;
    if (mirror_y) window.y = upright_height - window.y - window.height;
    return transposed ? Rect{window.y, window.x, window.height, window.width} : window;
  }
};

class WindowRows {
 public:
  // `window` is the stored one that `planes` hold; `components` is 1 for luma alone, or 3.
  void start(const Kernels& kernels, const Header& header, const Plane* planes, Rect window,
             int components, Orientation orientation);

  // A pointer per component, valid until the next call.
  const uint8_t* const* row(int y);

 private:
  void repeat_chroma_edges();
  const uint8_t* upsample(int component, int y);
  void convert_row(int y);
  void transpose_window();

  const Kernels* kernels_ = nullptr;
  const Header* header_ = nullptr;
  const Plane* planes_ = nullptr;
  Rect window_ = {};
  int components_ = 0;
  Orientation orientation_{1};

  Scratch row_memory_, transposed_memory_;
  uint8_t *chroma_[3] = {}, *rgb_[3] = {}, *mirrored_[3] = {}, *transposed_ = nullptr;
  const uint8_t* row_[3] = {};
};

}  // namespace ofpipe
