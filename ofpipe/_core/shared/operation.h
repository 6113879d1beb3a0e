// One step of a sample's program with all its draws made: a row of ofpipe/_plan/programs.py, which
// says what the arguments mean.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ofpipe {

struct Size {
  int width, height;

  size_t area() const { return static_cast<size_t>(width) * height; }
  bool operator==(const Size& other) const {
    return width == other.width && height == other.height;
  }
};

struct Operation {
  enum Kind {
    kBrightness,
    kContrast,
    kSaturation,
    kSharpness,
    kHue,
    kPosterize,
    kSolarize,
    kSolarizeAdd,
    kAutocontrast,
    kEqualize,
    kGaussianBlur,
    kBoxBlur,
    kFlip,
    kWarp,
    kReframe,
    kErase,
  };
  static constexpr int kMostSide = 16384;
  static constexpr int kMostBlur = 50;  // in pixels; the sums of a wider one would not fit 16 bits

  double code, arguments[8];

  Kind kind() const { return static_cast<Kind>(static_cast<int>(code)); }
  int integer(int i) const { return static_cast<int>(arguments[i]); }
};

}  // namespace ofpipe
