#include "jpeg/reduction.h"

#include <algorithm>

namespace ofpipe {
namespace {

// The cosine of so many sixteenths of pi.
constexpr float cosine(int sixteenths) {
  constexpr float kQuarter[9] = {1,           0.98078528f, 0.92387953f,
                                 0.83146961f, 0.70710678f, 0.55557023f,
                                 0.38268343f, 0.19509032f, 0};
  const int turned = sixteenths % 32, folded = turned > 16 ? 32 - turned : turned;
  return folded > 8 ? -kQuarter[16 - folded] : kQuarter[folded];
}

// The block's first kSize waves, at the centres of kSize samples.
template <int kSize>
struct Waves {
  float at[kSize][kSize] = {};

  constexpr Waves() {
    for (int wave = 0; wave < kSize; ++wave) {
      for (int x = 0; x < kSize; ++x) {
        at[wave][x] = cosine(wave ? (2 * x + 1) * wave * 8 / kSize : 4) / 2;
      }
    }
  }
};

// A row of a block, as a vector of the compiler's.
template <class T, int kSize>
struct Row {
  typedef T Type __attribute__((vector_size(sizeof(T) * kSize)));
};

template <int kWide, int kHigh>
void transform(const BlockRun blocks) {
  using Floats = typename Row<float, kWide>::Type;
  using Integers = typename Row<int32_t, kWide>::Type;
  static constexpr Waves<kWide> kAcross;
  static constexpr Waves<kHigh> kDown;
  Floats waves[kHigh][kWide];  // across, with the quantizer in them
  for (int v = 0; v < kHigh; ++v) {
    for (int u = 0; u < kWide; ++u) {
      for (int x = 0; x < kWide; ++x)
        waves[v][u][x] = kAcross.at[u][x] * blocks.quantizer[8 * v + u];
    }
  }
  for (int block = 0; block < blocks.count; ++block) {
    const int16_t* const coefficients = blocks.coefficients + block * blocks.coefficient_step;
    Floats rows[kHigh];
    for (int v = 0; v < kHigh; ++v) {
      Integers whole;
      for (int u = 0; u < kWide; ++u) whole[u] = coefficients[8 * v + u];
      const Floats amplitudes = __builtin_convertvector(whole, Floats);
      rows[v] = amplitudes[0] * waves[v][0];
      for (int u = 1; u < kWide; ++u) rows[v] += amplitudes[u] * waves[v][u];
    }
    int32_t samples[kHigh * kWide];
    for (int y = 0; y < kHigh; ++y) {
      Floats sum = kDown.at[0][y] * rows[0] + 128.5f;
      for (int v = 1; v < kHigh; ++v) sum += kDown.at[v][y] * rows[v];
      const Integers whole = __builtin_convertvector(sum, Integers);
      std::memcpy(samples + y * kWide, &whole, sizeof whole);
    }
    uint8_t bytes[kHigh * kWide];
#pragma GCC unroll 1  // so that it is vectorized instead
    for (int i = 0; i < kHigh * kWide; ++i) {
      bytes[i] =
          static_cast<uint8_t>(std::clamp<int16_t>(static_cast<int16_t>(samples[i]), 0, 255));
    }
    uint8_t* const out = blocks.out + block * blocks.out_step;
    for (int y = 0; y < kHigh; ++y)
      std::memcpy(out + y * blocks.out_stride, bytes + y * kWide, kWide);
  }
}

template <int kSize>
void transform_near(const BlockRun& blocks, int wide, int high) {
  if (wide > high) return transform<2 * kSize, kSize>(blocks);
  if (high > wide) return transform<kSize, 2 * kSize>(blocks);
  transform<kSize, kSize>(blocks);
}

}  // namespace

Header reduced(Header header, int factor) {
  header.width = ceil_div(header.width, factor);
  header.height = ceil_div(header.height, factor);
  for (int c = 0; c < header.component_count; ++c) {
    header.components[c].block_width = (8 / factor) << (c ? header.chroma_shift_x : 0);
    header.components[c].block_height = (8 / factor) << (c ? header.chroma_shift_y : 0);
  }
  header.chroma_shift_x = header.chroma_shift_y = 0;
  return header;
}

void reduced_inverse_dct(const BlockRun& blocks, int wide, int high) {
  const int least = std::min(wide, high);
  (least == 1   ? transform_near<1>
   : least == 2 ? transform_near<2>
                : transform_near<4>)(blocks, wide, high);
}

}  // namespace ofpipe
