// How long reads have lately waited for their storage, beyond the time that a copy takes.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace ofpipe {

class WaitMeter {
 public:
  template <class Read>
  int timed(int64_t bytes, Read read) {
    const long preempted = preemptions();
    const auto start = std::chrono::steady_clock::now();
    const int error = read();
    const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
    // A copy takes under a nanosecond a byte. A thread that had to give up its core tells nothing.
    const int64_t waited = std::clamp<int64_t>(spent.count() - bytes - kCall, 0, kLongest);
    if (waited == 0 || preemptions() == preempted) add(waited);
    return error;
  }

  bool is_slow() const { return is_slow_.load(std::memory_order_relaxed); }

  // As many reads as must be in flight for one to end every 25 microseconds.
  int64_t depth() const { return mean_.load(std::memory_order_relaxed) / 25'000; }

 private:
  // In nanoseconds. A hand-over between threads costs about what kSlow does.
  static constexpr int64_t kCall = 50'000, kLongest = 8'000'000, kSlow = 40'000, kFast = 10'000;
  static constexpr int64_t kRemembered = 256;  // reads

  static long preemptions() {
    rusage usage = {};
#ifdef RUSAGE_THREAD
    getrusage(RUSAGE_THREAD, &usage);
#endif
    return usage.ru_nivcsw;
  }

  // Two threads may overwrite each other's read, which a mean can bear.
  void add(int64_t waited) {
    const int64_t before = mean_.load(std::memory_order_relaxed);
    const int64_t mean = (before * (kRemembered - 1) + waited) / kRemembered;
    if (mean == before) return;
    mean_.store(mean, std::memory_order_relaxed);
    if (mean > kSlow || mean < kFast) is_slow_.store(mean > kSlow, std::memory_order_relaxed);
  }

  std::atomic<int64_t> mean_{0};
  std::atomic<bool> is_slow_{false};
};

}  // namespace ofpipe
