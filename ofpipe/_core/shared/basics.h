// The headers of this folder hold the arithmetic that the CPU and a GPU have in common. NVRTC
// compiles them too, so of the standard library they use only what cuda/device/standard.h has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ofpipe {

struct Bytes {
  const uint8_t* data = nullptr;
  size_t size = 0;
};

template <class T>
[[gnu::always_inline]] inline T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

struct Rect {
  int x, y, width, height;
};

}  // namespace ofpipe
