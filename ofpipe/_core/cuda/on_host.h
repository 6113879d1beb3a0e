// The kernels as host C++, so that tests, sanitizers and fuzzers can run them without a GPU.
#pragma once

#include "cuda/packer.h"

namespace ofpipe::cuda {

// With a `block_size` above 1, two blocks of that many threads run at once, which shows races.
void run_on_host(const Launch& launch, const Batch& batch, int block_size);

}  // namespace ofpipe::cuda
