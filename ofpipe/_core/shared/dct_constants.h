// The Loeffler-Ligtenberg-Moschytz inverse DCT in 13-bit fixed point, as pairs of factors.
//
// Pillow's pixels need libjpeg's very integers: its factors, columns before rows, and its two
// roundings. Sums of inputs wrap at 16 bits and results saturate, as in libjpeg-turbo's vector
// code; real images never reach either.
#pragma once

#include <cstdint>

namespace ofpipe::dct {

struct Factors {
  int16_t first, second;
};

constexpr int kPrecision = 13;
constexpr int kColumnShift = kPrecision - 2;  // two bits of fraction stay between the passes
constexpr int kRowShift = kPrecision + 2 + 3;

// Of inputs 2 and 6: what outputs 0 and 1 get.
constexpr Factors kEven0 = {4433 + 6270, 4433}, kEven1 = {4433, 4433 - 15137};
// Of the sums 3 + 7 and 1 + 5: what two odd terms each share.
constexpr Factors kShared37 = {9633 - 16069, 9633}, kShared15 = {9633, 9633 - 3196};
// Of inputs 7 and 1, then of 5 and 3: the rest of each odd term, by the output that gets it.
constexpr Factors kOdd3 = {2446 - 7373, -7373}, kOdd0 = {-7373, 12299 - 7373};
constexpr Factors kOdd2 = {16819 - 20995, -20995}, kOdd1 = {-20995, 25172 - 20995};

}  // namespace ofpipe::dct
