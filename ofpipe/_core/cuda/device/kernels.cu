// The kernels' entry points on a GPU. NVRTC compiles this, and takes all that it includes for
// device code.
#include "cuda/device/kernels.h"

namespace cuda = ofpipe::cuda;

static_assert(sizeof(cuda::Batch) == 6 * sizeof(uint64_t));

inline cuda::Thread this_thread() {
  return {static_cast<int>(blockIdx.x),  static_cast<int>(blockIdx.y), static_cast<int>(gridDim.y),
          static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x), nullptr};
}

#define OFPIPE_ENTRY(name, threads) \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const cuda::Batch batch)
#define OFPIPE_PLAIN(name, threads) \
  OFPIPE_ENTRY(name, threads) { cuda::name(batch, this_thread()); }
#define OFPIPE_WITH_MEMORY(name, threads, Memory) \
  OFPIPE_ENTRY(name, threads) {                   \
    __shared__ cuda::Memory memory;               \
    cuda::name(batch, this_thread(), memory);     \
  }

OFPIPE_CUDA_KERNELS(OFPIPE_PLAIN, OFPIPE_WITH_MEMORY)
