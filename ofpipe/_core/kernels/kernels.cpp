#include "kernels/levels.h"

namespace ofpipe {

const Kernels& portable_kernels() {
  static constexpr Kernels kernels = {
      "portable",
#define OFPIPE_KERNEL(level, result, name, parameters) portable::name,
#include "kernels/list.h"
#undef OFPIPE_KERNEL
  };
  return kernels;
}

const Kernels* avx2_kernels() {
#ifdef OFPIPE_AVX2
  static constexpr Kernels kernels = {
      "avx2",
#define OFPIPE_KERNEL(level, result, name, parameters) level::name,
#include "kernels/list.h"
#undef OFPIPE_KERNEL
  };
  // Every processor with these also has F16C, MOVBE and SSE4.2, which not all compilers can ask
  // for.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return &kernels;
#endif
  return nullptr;
}

}  // namespace ofpipe
