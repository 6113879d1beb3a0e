#include "kernels/levels.h"

namespace ofpipe {

// In each level, `vector` and `wide` of the list stand for the versions that it takes.
#define OFPIPE_KERNEL(source, result, name, parameters) source::name,

namespace portable {
namespace vector = portable;
namespace wide = portable;
constexpr Kernels kKernels = {
    "portable",
    kFewestLanes,
#include "kernels/list.h"
};
}  // namespace portable

#if defined(OFPIPE_X86_64) || defined(OFPIPE_AARCH64)
namespace v128 {
namespace vector = v128;
namespace wide = v128;
constexpr Kernels kKernels = {
    "v128",
    kFewestLanes,
#include "kernels/list.h"
};
}  // namespace v128
#endif

#ifdef OFPIPE_X86_64
namespace avx2 {
namespace vector = avx2;
namespace wide = avx2;
constexpr Kernels kKernels = {
    "avx2",
    kFewestLanes,
#include "kernels/list.h"
};
}  // namespace avx2
#endif

#ifdef OFPIPE_AVX512
namespace avx512 {
namespace vector = avx2;
namespace wide = avx512;
constexpr Kernels kKernels = {
    "avx512",
    kMostLanes,
#include "kernels/list.h"
};
}  // namespace avx512
#endif

#undef OFPIPE_KERNEL

const Kernels& portable_kernels() { return portable::kKernels; }

std::vector<const Kernels*> kernel_levels() {
  std::vector<const Kernels*> levels = {&portable::kKernels};
#if defined(OFPIPE_AARCH64)
  levels.push_back(&v128::kKernels);
#elif defined(OFPIPE_X86_64)
  if (!__builtin_cpu_supports("sse4.1")) return levels;
  levels.push_back(&v128::kKernels);
  // Every processor with these also has F16C, MOVBE and SSE4.2, which not all compilers can ask
  // for.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
      !__builtin_cpu_supports("fma")) {
    return levels;
  }
  levels.push_back(&avx2::kKernels);
#endif
#ifdef OFPIPE_AVX512
  // These answers also tell whether the operating system saves the wider registers.
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
      __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("vpclmulqdq")) {
    levels.push_back(&avx512::kKernels);
  }
#endif
  return levels;
}

}  // namespace ofpipe
