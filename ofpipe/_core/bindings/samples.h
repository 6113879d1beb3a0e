// Python's table of samples (ofpipe/_sources/samples.py, which says what each column means).
#pragma once

#include <chrono>

#include "bindings/engine.h"
#include "status.h"

namespace ofpipe {

struct Span {
  int64_t buffer, start, size;
};

struct Sample {
  static constexpr int64_t kCheckedNow = 2;  // in `is_checked`

  Status status;
  int64_t error, row;
  int64_t file, offset, length, checksum, cut;
  Span data, image, seek_points;
  int64_t width, height, orientation, components, is_walked, is_checked, is_progressive, is_png;

  bool is_open() const { return status == Status::kUnsupported; }
  bool is_in_memory() const { return file < 0; }
  bool has_fields() const { return status == Status::kOk || (is_open() && is_in_memory()); }
};

using SampleTable = Array<int64_t, nb::shape<-1, sizeof(Sample) / sizeof(int64_t)>>;

// The table with its buffers, all of whose spans are checked to lie in them.
class Samples {
 public:
  Samples(const SampleTable& table, const nb::list& buffers)
      : rows_(reinterpret_cast<Sample*>(table.data())),
        count_(table.shape(0)),
        list_(buffers),
        buffers_(buffers) {
    for (const Sample& sample : *this) {
      for (const Span& span : {sample.data, sample.image, sample.seek_points}) require_valid(span);
    }
  }

  void require_valid(const Span& span) const {
    require(span.buffer < 0 || (static_cast<size_t>(span.buffer) < buffers_.size() &&
                                lies_in(buffers_[span.buffer].size, span.start, span.size)),
            "a span lies outside its buffer");
  }

  size_t size() const { return count_; }
  Sample* begin() const { return rows_; }
  Sample* end() const { return rows_ + count_; }
  Sample& operator[](size_t i) const { return rows_[i]; }

  // Empty for a span without a buffer.
  Bytes operator[](const Span& span) const {
    if (span.buffer < 0) return {};
    return {buffers_[span.buffer].data + span.start, static_cast<size_t>(span.size)};
  }

  // Room for `size_of(i)` bytes for each sample, in one more buffer of Python's list.
  class Room {
   public:
    template <class SizeOf>
    Room(const Samples& samples, SizeOf size_of) : buffer_(samples.list_.size()), starts_(1) {
      starts_.reserve(samples.size() + 1);
      for (size_t i = 0; i < samples.size(); ++i) starts_.push_back(starts_.back() + size_of(i));
      if (starts_.back() == 0) return;
      const nb::object memory = new_bytes(nullptr, starts_.back());
      memory_ = reinterpret_cast<uint8_t*>(PyBytes_AsString(memory.ptr()));
      nb::list(samples.list_).append(memory);
    }

    uint8_t* at(size_t i) const { return memory_ + starts_[i]; }
    Span span(size_t i, size_t size) const {
      return {buffer_, starts_[i], static_cast<int64_t>(size)};
    }

   private:
    int64_t buffer_;
    std::vector<int64_t> starts_;
    uint8_t* memory_ = nullptr;
  };

 private:
  Sample* rows_;
  size_t count_;
  nb::list list_;
  HeldBuffers buffers_;
};

// Adds up the time that a pool's threads spend on one stage.
class StageClock {
 public:
  // Counts for as long as it lives.
  class Lap {
   public:
    explicit Lap(StageClock& clock) : clock_(clock) {}
    ~Lap() {
      const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start_;
      clock_.nanoseconds_.fetch_add(spent.count(), std::memory_order_relaxed);
    }

   private:
    StageClock& clock_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  };

  double seconds_per_thread(const ThreadPool& pool) const {
    return 1e-9 * static_cast<double>(nanoseconds_) / static_cast<double>(pool.width());
  }

 private:
  std::atomic<int64_t> nanoseconds_{0};
};

}  // namespace ofpipe
