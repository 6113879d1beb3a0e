// Threads that never touch the GIL, shared by all the batches in flight.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace ofpipe {

class ThreadPool {
 public:
  // With no threads, the caller does the work.
  explicit ThreadPool(int thread_count);
  ~ThreadPool();

  // How many tasks run at once.
  size_t width() const { return shared_->threads.empty() ? 1 : shared_->threads.size(); }

  // Calls task(0) to task(count - 1), which must not throw, and returns when all are done.
  // Calls from several threads are served in order of arrival, except that urgent ones interrupt
  // the others: the next batch is read and planned while this one keeps the threads busy.
  void for_each(size_t count, const std::function<void(size_t)>& task, bool urgent = false);

 private:
  struct Job {
    const std::function<void(size_t)>* task;
    size_t count;
    bool urgent;
    std::atomic<size_t> next{0};
    size_t done = 0;
    std::condition_variable finished;
  };

  // On the heap, so that a forked child can abandon it: its threads and lock holders are gone.
  struct Shared {
    std::mutex mutex;
    std::condition_variable work_arrived;
    std::deque<std::shared_ptr<Job>> jobs;  // the urgent ones first
    std::atomic<size_t> urgent_jobs{0};
    std::vector<std::thread> threads;
    bool stopping = false;
  };

  static void work(Shared& shared);
  void stop();

  std::unique_ptr<Shared> shared_;
  int process_;
};

}  // namespace ofpipe
