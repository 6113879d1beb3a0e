#include "kernels/levels.h"

#define OFPIPE_KERNEL_TABLE(level) \
  {#level,                         \
   level::unstuff,                 \
   level::run_lanes,               \
   level::place_coefficients,      \
   level::inverse_dct,             \
   level::upsample_wide,           \
   level::upsample_high,           \
   level::upsample_both,           \
   level::ycbcr_to_rgb,            \
   level::resize_row,              \
   level::blend_rows,              \
   level::sum_pixels,              \
   level::sum_rows,                \
   level::interleave,              \
   level::normalize,               \
   level::finish_writes,           \
   level::standardize,             \
   level::crc32c}

namespace ofpipe {

const Kernels& portable_kernels() {
  static constexpr Kernels kernels = OFPIPE_KERNEL_TABLE(portable);
  return kernels;
}

const Kernels* avx2_kernels() {
#ifdef OFPIPE_AVX2
  static constexpr Kernels kernels = OFPIPE_KERNEL_TABLE(avx2);
  // Every processor with these also has F16C, MOVBE and SSE4.2, which not all compilers can ask
  // for.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return &kernels;
#endif
  return nullptr;
}

}  // namespace ofpipe
