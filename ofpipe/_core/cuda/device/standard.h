// The little of the standard library that the kernels use. NVRTC has none, so it gets this file in
// place of each standard header.
#ifndef OFPIPE_STANDARD_H  // it has several names, which #pragma once would tell apart
#define OFPIPE_STANDARD_H

using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

namespace std {

using ::fabs;
using ::floor;
using ::memcpy;

template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T clamp(T value, T low, T high) {
  return value < low ? low : high < value ? high : value;
}

}  // namespace std

#endif
