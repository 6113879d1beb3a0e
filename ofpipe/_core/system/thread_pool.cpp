#include "system/thread_pool.h"

#include <unistd.h>

#include <algorithm>

namespace ofpipe {

ThreadPool::ThreadPool(int thread_count) : shared_(new Shared), process_(getpid()) {
  try {
    for (int i = 0; i < thread_count; ++i) shared_->threads.emplace_back(work, std::ref(*shared_));
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  if (getpid() == process_) {
    stop();
  } else {
    static_cast<void>(shared_.release());
  }
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->stopping = true;
  }
  shared_->work_arrived.notify_all();
  for (std::thread& thread : shared_->threads) thread.join();
}

void ThreadPool::for_each(size_t count, const std::function<void(size_t)>& task, bool urgent) {
  if (count == 0 || shared_->threads.empty() || getpid() != process_) {
    for (size_t i = 0; i < count; ++i) task(i);
    return;
  }
  const auto job = std::make_shared<Job>();
  job->task = &task;
  job->count = count;
  job->urgent = urgent;
  std::unique_lock lock(shared_->mutex);
  auto& jobs = shared_->jobs;
  jobs.insert(urgent ? jobs.begin() + shared_->urgent_jobs++ : jobs.end(), job);
  shared_->work_arrived.notify_all();
  job->finished.wait(lock, [&] { return job->done == count; });
}

// The lock is taken per job and thread; tasks are claimed without it.
void ThreadPool::work(Shared& shared) {
  std::unique_lock lock(shared.mutex);
  for (;;) {
    shared.work_arrived.wait(lock, [&] { return shared.stopping || !shared.jobs.empty(); });
    if (shared.jobs.empty()) return;
    const std::shared_ptr<Job> job = shared.jobs.front();
    lock.unlock();
    size_t done = 0;
    for (; job->urgent || shared.urgent_jobs.load(std::memory_order_relaxed) == 0; ++done) {
      const size_t i = job->next.fetch_add(1, std::memory_order_relaxed);
      if (i >= job->count) break;
      (*job->task)(i);
    }
    lock.lock();
    const auto place = std::find(shared.jobs.begin(), shared.jobs.end(), job);
    if (job->next >= job->count && place != shared.jobs.end()) {
      shared.jobs.erase(place);
      shared.urgent_jobs -= job->urgent;
    }
    job->done += done;
    if (job->done == job->count) job->finished.notify_one();
  }
}

}  // namespace ofpipe
