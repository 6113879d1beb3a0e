#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

struct WideRgb {
  I16 red, green, blue;
};

// Chroma comes centred. The two rounding factors give libjpeg's result for all 256 inputs.
OFPIPE_INLINE WideRgb convert(I16 luma, I16 cb, I16 cr) {
  const I16 red = cr + multiply_rounded(cr, all<I16>(13173));
  const I16 blue = cb + multiply_rounded(cb, all<I16>(25297));
  // Green's factors are even, so their halves fit in 16 bits. Its last bit is rounded away after
  // packing.
  const auto doubled = [](I16 pairs) {
    return dot(pairs, factor_pair(-22554 / 2, -46802 / 2)) >> 14;
  };
  const I16 green = pack_signed(doubled(zip_low(cb, cr)), doubled(zip_high(cb, cr)));
  return {luma + red, luma + multiply_rounded(green, all<I16>(1 << 14)), luma + blue};
}

}  // namespace

void upsample_wide(const uint8_t* near, int count, uint8_t* out) {
  const auto two_around = [=](int at) {
    const U16 even = U16(dot(load<U8>(near + at - 1), I8(all<I16>(0x0301))) + 1) >> 2;
    const U16 odd = U16(dot(load<U8>(near + at), I8(all<I16>(0x0103))) + 2) << 6;
    return I16(even | (odd & 0xFF00));
  };
  for (int i = 0; i < count; i += kBytes) {
    const I16 first = two_around(i), second = two_around(i + 1);
    store_zipped(out + 2 * i, zip_low(first, second), zip_high(first, second));
  }
}

void upsample_high(const uint8_t* near, const uint8_t* far, int rounding, int count, uint8_t* out) {
  const auto sample = [=](U8 pairs) {
    return (dot(pairs, I8(all<I16>(0x0103))) + all<I16>(rounding)) >> 2;
  };
  for (int i = 0; i < count; i += kBytes) {
    const U8 a = load<U8>(near + i), b = load<U8>(far + i);
    store(out + i, pack_unsigned(sample(zip_low(a, b)), sample(zip_high(a, b))));
  }
}

// Each output weighs two neighbouring bytes of both rows. A 16-bit lane makes four outputs.
void upsample_both(const uint8_t* near, const uint8_t* far, int count, uint8_t* out) {
  const auto weighed = [=](int at, int left, int right) {
    const int weights = left + 256 * right;
    return dot(load<U8>(near + at), I8(all<I16>(3 * weights))) +
           dot(load<U8>(far + at), I8(all<I16>(weights)));
  };
  const auto two_around = [=](int at) {
    const U16 even = U16(multiply_rounded(weighed(at - 1, 1, 3), all<I16>(1 << 11)));
    const U16 odd = U16(weighed(at, 3, 1) + 7) << 4;
    return I16(even | (odd & 0xFF00));
  };
  for (int i = 0; i < count; i += kBytes) {
    const I16 first = two_around(i), second = two_around(i + 1);
    store_zipped(out + 2 * i, zip_low(first, second), zip_high(first, second));
  }
}

void ycbcr_to_rgb(const uint8_t* const* ycbcr, int count, uint8_t* const* rgb) {
  const uint8_t *lumas = ycbcr[0], *blue_chroma = ycbcr[1], *red_chroma = ycbcr[2];
  uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
  for (int i = 0; i < count; i += kBytes) {
    const U8 y = load<U8>(lumas + i), cb = load<U8>(blue_chroma + i), cr = load<U8>(red_chroma + i);
    const WideRgb low = convert(widen_low(y), widen_low(cb) - 128, widen_low(cr) - 128);
    const WideRgb high = convert(widen_high(y), widen_high(cb) - 128, widen_high(cr) - 128);
    store(red + i, pack_unsigned(low.red, high.red));
    store(green + i, pack_unsigned(low.green, high.green));
    store(blue + i, pack_unsigned(low.blue, high.blue));
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
