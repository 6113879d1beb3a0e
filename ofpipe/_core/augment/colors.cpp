#include "augment/colors.h"

#include <array>

#include "shared/adjust.h"

namespace ofpipe {
namespace {

using Table = std::array<uint8_t, 256>;

template <class Function>
Table table_of(Function function) {
  Table table;
  for (int i = 0; i < 256; ++i) table[i] = clipped(function(i));
  return table;
}

Table stretched(const uint8_t* plane, size_t count, bool in_integers) {
  uint8_t low = 255, high = 0;
  for (size_t i = 0; i < count; ++i) {
    low = plane[i] < low ? plane[i] : low, high = plane[i] > high ? plane[i] : high;
  }
  return table_of(Stretching{low, high, in_integers});
}

Table equalized(const uint8_t* plane, size_t count) {
  // Neighbours are often equal, and would wait for each other's count.
  constexpr int kWays = 4;
  int partial[kWays][256] = {}, counts[256];
  size_t next = 0;
  for (; next + kWays <= count; next += kWays) {
    const uint32_t samples = load<uint32_t>(plane + next);
    for (int way = 0; way < kWays; ++way) ++partial[way][samples >> 8 * way & 255];
  }
  for (; next < count; ++next) ++partial[0][plane[next]];
  for (int i = 0; i < 256; ++i) {
    counts[i] = partial[0][i] + partial[1][i] + partial[2][i] + partial[3][i];
  }
  Table table;
  equalizing_table(counts, static_cast<int>(count), table.data());
  return table;
}

void sharpen(const Kernels& kernels, Enhancement by, Tile tile, Scratch& scratch) {
  if (tile.width < 3 || tile.height < 3) return;
  const size_t width = tile.width, inner = tile.area() - 2 * width;
  uint8_t* const smooth = scratch.reserve(inner);
  for (int c = 0; c < 3; ++c) {
    uint8_t* const rows = tile.row(c, 1);
    kernels.smooth(rows, width, inner, smooth);
    for (size_t left = 0; left < inner; left += width) {  // the border stays as it is
      smooth[left] = rows[left], smooth[left + width - 1] = rows[left + width - 1];
    }
    kernels.enhance(smooth, by.factor, by.bias, inner, 1, rows);
  }
}

}  // namespace

void adjust_colors(const Kernels& kernels, const Operation& operation, Tile tile,
                   Scratch& scratch) {
  const size_t area = tile.area();
  uint8_t* const planes[3] = {tile.plane(0), tile.plane(1), tile.plane(2)};
  const auto apply = [&](Table table) { kernels.look_up(table.data(), 3 * area, tile.samples); };
  const double value = operation.arguments[0];
  const Enhancement by = enhancement_of(operation);
  switch (operation.kind()) {
    case Operation::kBrightness:
      return kernels.enhance_from(0, by.factor, by.bias, 3 * area, tile.samples);
    case Operation::kContrast: {
      const int mean = mean_level(kernels.luma(planes, area, scratch.reserve(area)), area);
      return kernels.enhance_from(mean, by.factor, by.bias, 3 * area, tile.samples);
    }
    case Operation::kSaturation: {
      uint8_t* const gray = scratch.reserve(area);
      kernels.luma(planes, area, gray);
      if (by.factor != 0) return kernels.enhance(gray, by.factor, by.bias, area, 3, tile.samples);
      for (uint8_t* plane : planes) std::memcpy(plane, gray, area);
      return;
    }
    case Operation::kSharpness:
      return sharpen(kernels, by, tile, scratch);
    case Operation::kHue:
      return kernels.shift_hue(operation.integer(0), area, planes);
    case Operation::kPosterize:
      return apply(table_of([&](int i) { return posterized(i, operation.integer(0)); }));
    case Operation::kSolarize:
      return apply(table_of([&](int i) { return solarized(i, value); }));
    case Operation::kSolarizeAdd:
      return apply(table_of([&](int i) { return darks_raised(i, operation.integer(0)); }));
    default:
      for (uint8_t* plane : planes) {
        const Table table = operation.kind() == Operation::kEqualize
                                ? equalized(plane, area)
                                : stretched(plane, area, has_new_rounding(operation));
        kernels.look_up(table.data(), area, plane);
      }
  }
}

}  // namespace ofpipe
