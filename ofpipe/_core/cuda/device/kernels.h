// Every kernel, for NVRTC and for the host alike, in the order in which they run.
#pragma once

#include "cuda/device/augment.h"
#include "cuda/device/entropy.h"
#include "cuda/device/resize.h"
#include "cuda/device/samples.h"

// Its name and the threads of a block; with shared memory, also the type of that.
#define OFPIPE_CUDA_KERNELS(PLAIN, WITH_MEMORY)     \
  WITH_MEMORY(decode_stretches, 256, EntropyMemory) \
  PLAIN(invert_blocks, 128)                         \
  PLAIN(convert_colors, 256)                        \
  PLAIN(resize_first, 256)                          \
  PLAIN(resize_second, 256)                         \
  WITH_MEMORY(augment, 512, ColorMemory)
