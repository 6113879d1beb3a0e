// An output's formats, and the roundings that lead to them.
#pragma once

#include <algorithm>
#include <cmath>

#include "shared/basics.h"

namespace ofpipe {

enum class Element : int32_t { kUint8, kFloat32, kFloat16, kBfloat16 };

constexpr size_t element_size(Element element) {
  return element == Element::kUint8 ? 1 : element == Element::kFloat32 ? 4 : 2;
}

enum class Color : int32_t { kRgb, kBgr, kGray };

struct PixelLayout {
  Color color;
  Element element;
  bool channels_last;
  bool past_cache = false;     // for a batch that the cache cannot hold anyway
  bool gray_from_rgb = false;  // Pillow's gray in every channel; else kGray is the file's luma

  bool needs_only_luma() const { return color == Color::kGray && !gray_from_rgb; }
  int channels() const { return color == Color::kGray ? 1 : 3; }
  size_t pixel_size() const { return channels() * element_size(element); }
};

// Two products, since they can round as a division does, and take less time.
struct Scaling {
  float first, second;

  template <class Floats>
  [[gnu::always_inline]] Floats operator()(Floats samples) const {
    return samples * first * second;
  }
};

// Each step rounds, as in torchvision.
struct Formula {
  Scaling scaling;
  float mean, deviation;
  // Their sum is 1 / deviation, so nearly that a fused multiply-add can stand in for the division.
  float inverse, inverse_rest;

  float operator()(float sample) const { return (scaling(sample) - mean) / deviation; }
};

// The value of each sample, by output channel. pixels/normalization.h makes it.
struct Normalization {
  float table[3][256];
  bool has_formulas;  // which share their scaling, and give the very bits of the table
  Formula formulas[3];
};

struct PixelFormat : PixelLayout {
  Normalization normalization = {};  // kUint8 needs it only to erase with noise
};

// From the stored image to the upright one: transpose first, then mirror.
struct Orientation {
  bool transposed, mirror_x, mirror_y;

  static Orientation of_exif(int number) {
    return {number >= 5, number == 2 || number == 3 || number == 6 || number == 7,
            number == 3 || number == 4 || number == 7 || number == 8};
  }
};

enum class Interpolation : int32_t { kNearest, kBilinear, kBicubic, kLanczos, kBox };

// The fraction of a resize's weights, as in Pillow. They lie between -2 and 2.
constexpr int kWeightBits = 22;

// Of the weighted sum of a resize.
inline uint8_t to_sample(int sum) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, 0, 255));
}

// Drops the low `count` bits, rounding to nearest and ties to even.
inline uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline uint16_t to_bfloat16(float value) {
  return static_cast<uint16_t>(round_off(load<uint32_t>(&value), 16));
}

inline uint16_t to_float16(float value) {
  const uint32_t sign = load<uint32_t>(&value) >> 16 & 0x8000;
  const float size = std::fabs(value);
  if (size >= 65520) return static_cast<uint16_t>(sign | 0x7C00);
  if (size < 0x1p-14f) {
    const float aligned = size + 0.5f;  // whose last place is 2^-24, the step of the subnormals
    return static_cast<uint16_t>(sign | (load<uint32_t>(&aligned) & 0x7FF));
  }
  return static_cast<uint16_t>(sign | round_off(load<uint32_t>(&size) - ((127 - 15) << 23), 13));
}

}  // namespace ofpipe
