// Each lane of 16 bits stands for a row, so all lanes take the same weights and no tap needs a
// shuffle. That pays for turning the rows into columns and back.
#include "kernels/vector/blend.h"
#include "pixels/filter.h"

namespace ofpipe::OFPIPE_LEVEL {
namespace {

constexpr int kTileWidth = 16;  // a part's bytes
static_assert(RowStrip::kMostRows % kShorts == 0 && Filter::kGroup % kTileWidth == 0);

// A vector for each pair of columns, `step` vectors apart.
inline void turn_rows(const uint8_t* const* rows, int width, ptrdiff_t step, uint8_t* columns) {
  for (ptrdiff_t x = 0; x < width; x += kTileWidth) {
    I16 tile[8];
    for (int y = 0; y < 8; ++y) {
      tile[y] = load_parts<I16>([&](int part) { return rows[y + 8 * part] + x; });
    }
    transpose(tile);
    for (int pair = 0; pair < 8; ++pair) {
      store(columns + (x / 2 + pair) * step * kBytes, tile[pair]);
    }
  }
}

inline void turn_columns(const I16 (&columns)[kTileWidth], uint8_t* const* rows, ptrdiff_t x) {
  static constexpr uint8_t kInTurn[] = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
  I16 tile[8];
  for (int pair = 0; pair < 8; ++pair) {
    const U8 both = pack_unsigned(columns[2 * pair], columns[2 * pair + 1]);
    tile[pair] = I16(shuffle(both, load_repeated(kInTurn)));
  }
  transpose(tile);
#pragma GCC unroll 32
  for (int y = 0; y < kShorts; ++y) store_piece<kTileWidth>(rows[y] + x, U8(tile[y % 8]), y / 8);
}

// The filter is a copy, which the byte stores cannot alias.
template <int kPlanes>
[[gnu::flatten]] void resize_rows_from(int top, const Filter filter, const RowStrip& strip) {
  uint8_t* const columns = strip.columns;
  for (int c = 0; c < kPlanes; ++c) {
    turn_rows(strip.in[c] + top, filter.end - filter.begin, kPlanes, columns + c * kBytes);
  }
  const Filter::ColumnPair* weights = filter.column_weights;
  for (int left = 0; left < filter.outputs; left += kTileWidth) {
    I16 outputs[kPlanes][kTileWidth];
#pragma GCC unroll 1
    for (int x = 0; x < kTileWidth; ++x) {
      const uint8_t* samples =
          columns + static_cast<size_t>(filter.first[left + x]) / 2 * kPlanes * kBytes;
      PairSums sums[kPlanes];
      const auto add_pair = [&] {
        const I16 low = I16(all<U32>(load<uint32_t>(weights->low)));
        const I8 high = I8(all<U32>(load<uint32_t>(weights->high)));
        for (int c = 0; c < kPlanes; ++c, samples += kBytes) {
          sums[c].add(load<U8>(samples), low, high);
        }
        ++weights;
      };
      add_pair();  // which needs no addition
      for (int pair = 1; pair < filter.column_pairs; ++pair) add_pair();
      for (int c = 0; c < kPlanes; ++c) outputs[c][x] = sums[c].samples();
    }
    for (int c = 0; c < kPlanes; ++c) turn_columns(outputs[c], strip.out[c] + top, left);
  }
}

}  // namespace

void resize_strip(const Filter& filter, const RowStrip& strip) {
  for (int top = 0; top < strip.rows; top += kShorts) {
    strip.planes == 3 ? resize_rows_from<3>(top, filter, strip)
                      : resize_rows_from<1>(top, filter, strip);
  }
}

}  // namespace ofpipe::OFPIPE_LEVEL
