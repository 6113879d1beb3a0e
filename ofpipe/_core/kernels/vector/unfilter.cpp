// A PNG filter needs the bytes to the left, above and above to the left, so no row can use vectors
// by itself. Here each lane takes a row, and runs one pixel behind the lane of the row above:
//
//     row 0   a b c D        One step makes the bytes D, C and B. What lies above each is what the
//     row 1   a b C          lane before it made one pixel ago, and the corner is what lay above
//     row 2   a B            then. Rows become lanes and back by transposing, 16 columns at a time.
#include "kernels/vector/vectors.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

// Of 16 by 16 bytes in each part.
OFPIPE_INLINE void transpose_rows(U8 (&v)[16]) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    U8 zipped[16];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      zipped[2 * i] = zip_low(v[i], v[i + 8]), zipped[2 * i + 1] = zip_high(v[i], v[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) v[i] = zipped[i];
  }
}

// The guess left + up - corner lies as far from the lower of the two as the corner does from the
// higher. So the lower wins if that is at most half the corner's way to it, and likewise the
// higher.
OFPIPE_INLINE U8 paeth(U8 left, U8 up, U8 corner) {
  const U8 low = min(left, up), high = max(left, up);
  const U8 to_low = subtract_clipped(corner, low), to_high = subtract_clipped(high, corner);
  const auto is_near = [](U8 near, U8 far) { return near <= subtract_clipped(far, near); };
  return is_near(to_high, to_low) ? low : is_near(to_low, to_high) ? high : corner;
}

// Which neighbours each lane's filter takes. With zeros for the others, Paeth's choice is also
// that of None, Sub and Up.
struct Neighbours {
  U8 left, up, corner, averages;

  OFPIPE_INLINE explicit Neighbours(U8 filters)
      : left(U8((filters != 0) & (filters != uint8_t{FilteredStrip::kUp}))),
        up(U8(filters >= uint8_t{FilteredStrip::kUp})),
        corner(U8(filters == uint8_t{FilteredStrip::kPaeth})),
        averages(U8(filters == uint8_t{FilteredStrip::kAverage})) {}
};

// Of up to kBytes rows.
template <bool kAverages>
void unfilter_lanes(const FilteredStrip& strip, Neighbours takes) {
  const int lag = strip.pixel_size;
  const uint8_t* rows[kBytes];
  U8 starts;  // the pixel at which each lane joins in
  for (int y = 0; y < kBytes; ++y) {
    rows[y] = strip.in + 1 + (y < strip.rows ? y * (strip.in_pitch - lag) : 0);
    starts[y] = static_cast<uint8_t>(y);
  }
  // The last steps' results, and what lay above them.
  constexpr int kKept = FilteredStrip::kMostPixelSize;
  U8 made[kKept + 16] = {}, above[kKept + 16] = {};
  const uint8_t* const top = strip.above;
  uint8_t* const out = strip.out;
  const ptrdiff_t out_step = strip.out_pitch - lag;
  const int end = strip.size + (strip.rows - 1) * lag;
  for (int x = 0; x < end; x += 16) {
    U8 v[16];
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) {
      v[i] = load_parts<U8>([&](int part) { return rows[16 * part + i] + x; });
    }
    transpose_rows(v);
    for (int i = 0; i < 16 && x < kBytes * lag; ++i) {
      v[i] &= U8(starts <= all<U8>((x + i) / lag));
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) {
      const U8 left = made[kKept + i - lag], corner = above[kKept + i - lag];
      const U8 up = above[kKept + i] = shift_in(left, top[x + i]);
      U8 guess = paeth(left & takes.left, up & takes.up, corner & takes.corner);
      if (kAverages) guess = I8(takes.averages) < 0 ? (left & up) + ((left ^ up) >> 1) : guess;
      v[i] = made[kKept + i] = v[i] + guess;
    }
    for (int i = kKept - lag; i < kKept; ++i) made[i] = made[16 + i], above[i] = above[16 + i];
    transpose_rows(v);
#pragma GCC unroll 32
    for (int y = 0; y < kBytes; ++y) store_piece<16>(out + y * out_step + x, v[y % 16], y / 16);
  }
}

template <int kPixelSize>
void deinterleave_pixels(const uint8_t* in, int sample_size, int count, int planes,
                         uint8_t* const* out) {
  static constexpr uint8_t kLanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  for (int c = 0; c < planes; ++c) {
    U8 picks[kPixelSize];  // from each 16 bytes of 16 pixels
    for (int piece = 0; piece < kPixelSize; ++piece) {
      const U8 place =
          load_repeated(kLanes) * all<U8>(kPixelSize) + all<U8>(c * sample_size - 16 * piece);
      picks[piece] = place < 16 ? place : all<U8>(0x80);
    }
    uint8_t* const plane = out[c];
    for (int i = 0; i < count; i += kBytes) {
      U8 samples = {};
      for (int piece = 0; piece < kPixelSize; ++piece) {
        const auto at = [&](int part) { return in + (i + 16 * part) * kPixelSize + 16 * piece; };
        samples |= shuffle(load_parts<U8>(at), picks[piece]);
      }
      store(plane + i, samples);
    }
  }
}

}  // namespace

void unfilter(const FilteredStrip& strip) {
  static_assert(FilteredStrip::kRows % kBytes == 0);
  FilteredStrip rest = strip;
  for (int top = 0; top < strip.rows; top += kBytes) {
    rest.in = strip.in + top * strip.in_pitch, rest.out = strip.out + top * strip.out_pitch;
    if (top > 0) rest.above = rest.out - strip.out_pitch;
    rest.rows = strip.rows - top < kBytes ? strip.rows - top : kBytes;
    U8 filters = {};
    for (int y = 0; y < rest.rows; ++y) filters[y] = rest.in[y * strip.in_pitch];
    const Neighbours takes(filters);
    is_zero(takes.averages) ? unfilter_lanes<false>(rest, takes)
                            : unfilter_lanes<true>(rest, takes);
  }
}

void deinterleave(const uint8_t* in, int pixel_size, int sample_size, int count, int planes,
                  uint8_t* const* out) {
  switch (pixel_size) {
    case 2:
      return deinterleave_pixels<2>(in, sample_size, count, planes, out);
    case 3:
      return deinterleave_pixels<3>(in, sample_size, count, planes, out);
    case 4:
      return deinterleave_pixels<4>(in, sample_size, count, planes, out);
    default:  // whole vectors of these would reach past the margin
      return portable::deinterleave(in, pixel_size, sample_size, count, planes, out);
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
