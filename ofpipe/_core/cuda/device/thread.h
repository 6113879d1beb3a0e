// A thread's place in a launch, and the few things that differ between a GPU and the host.
#pragma once

#include <cstdint>

namespace ofpipe::cuda {

class Barrier;

// A launch has a block of threads for each slice of each job. Any number of either gives the same
// bytes, and nothing depends on the size of a warp.
struct Thread {
  int job, slice, slices;
  int number, block_size;
  Barrier* barrier;  // on the host, unless the block has one thread

  // For a loop that shares a job's items out among all of its slices.
  int first() const { return slice * block_size + number; }
  int step() const { return slices * block_size; }

  void wait_for_block() const;
};

#ifdef __CUDACC__
inline void Thread::wait_for_block() const { __syncthreads(); }
inline void count_one(int* counter) { atomicAdd(counter, 1); }
inline uint32_t big_endian(uint32_t word) { return __byte_perm(word, 0, 0x0123); }
#else
inline void count_one(int* counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
inline uint32_t big_endian(uint32_t word) { return __builtin_bswap32(word); }
#endif

}  // namespace ofpipe::cuda
