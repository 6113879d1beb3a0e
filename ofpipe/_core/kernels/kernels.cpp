#include "kernels/levels.h"

namespace ofpipe {

// In each level, the `vector` of the list stands for that level's own version.
#define OFPIPE_KERNEL(source, result, name, parameters) source::name,

namespace portable {
namespace vector = portable;
constexpr Kernels kKernels = {
    "portable",
#include "kernels/list.h"
};
}  // namespace portable

#if defined(OFPIPE_X86_64) || defined(OFPIPE_AARCH64)
namespace v128 {
namespace vector = v128;
constexpr Kernels kKernels = {
    "v128",
#include "kernels/list.h"
};
}  // namespace v128
#endif

#ifdef OFPIPE_X86_64
namespace avx2 {
namespace vector = avx2;
constexpr Kernels kKernels = {
    "avx2",
#include "kernels/list.h"
};
}  // namespace avx2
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
  return levels;
}

}  // namespace ofpipe
