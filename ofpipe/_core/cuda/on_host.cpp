#include "cuda/on_host.h"

#include <condition_variable>
#include <thread>

#include "cuda/device/kernels.h"

namespace ofpipe::cuda {

class Barrier {
 public:
  void wait_for(int count) {
    std::unique_lock lock(mutex_);
    const uint64_t round = arrivals_++ / count;
    if (arrivals_ % count == 0) return passed_.notify_all();
    passed_.wait(lock, [&] { return arrivals_ / count > round; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable passed_;
  uint64_t arrivals_ = 0;
};

void Thread::wait_for_block() const {
  if (barrier) barrier->wait_for(block_size);
}

namespace {

struct NoMemory {};

template <class Memory, class Kernel>
void run_blocks(const Launch& launch, int block_size, Kernel kernel) {
  const int teams = block_size > 1 ? 2 : 1;
  Barrier barriers[2];
  std::unique_ptr<Memory> memories[2];
  for (auto& memory : memories) {
    memory = std::make_unique<Memory>();
    std::memset(static_cast<void*>(memory.get()), 0xA5, sizeof(Memory));  // a GPU's is not cleared
  }
  const auto run = [&](int team, int number) {
    for (int64_t block = team; block < int64_t{launch.jobs} * launch.slices; block += teams) {
      const Thread thread = {static_cast<int>(block / launch.slices),
                             static_cast<int>(block % launch.slices),
                             launch.slices,
                             number,
                             block_size,
                             teams > 1 ? &barriers[team] : nullptr};
      kernel(thread, *memories[team]);
      thread.wait_for_block();
    }
  };
  std::vector<std::thread> threads;
  for (int i = 1; i < teams * block_size; ++i) threads.emplace_back(run, i % teams, i / teams);
  run(0, 0);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

void run_on_host(const Launch& launch, const Batch& batch, int block_size) {
#define OFPIPE_RUN(name, Memory, ...)                                                       \
  if (std::strcmp(launch.kernel, #name) == 0) {                                             \
    run_blocks<Memory>(                                                                     \
        launch, block_size,                                                                 \
        [&](const Thread& thread, [[maybe_unused]] Memory& memory) { name(__VA_ARGS__); }); \
  }
#define OFPIPE_PLAIN(name, threads) OFPIPE_RUN(name, NoMemory, batch, thread)
#define OFPIPE_WITH_MEMORY(name, threads, Memory) OFPIPE_RUN(name, Memory, batch, thread, memory)
  OFPIPE_CUDA_KERNELS(OFPIPE_PLAIN, OFPIPE_WITH_MEMORY)
}

}  // namespace ofpipe::cuda
