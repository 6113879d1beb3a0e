// EXIF orientation. Images are decoded and resized as they are stored, and turned last, when they
// are smallest.
#pragma once

namespace ofpipe {

// From the stored image to the upright one: transpose first, then mirror.
struct Orientation {
  bool transposed, mirror_x, mirror_y;

  static Orientation of_exif(int number) {
    return {number >= 5, number == 2 || number == 3 || number == 6 || number == 7,
            number == 3 || number == 4 || number == 7 || number == 8};
  }
};

}  // namespace ofpipe
