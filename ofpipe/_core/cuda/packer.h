// The host's share of decoding on a GPU: checks each file and lays out all that the kernels read.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "augment/operation.h"
#include "cuda/device/jobs.h"
#include "geometry.h"
#include "kernels/kernels.h"

namespace ofpipe::cuda {

// One of the images that are made of a file. The program fits the crop, and `out` has room for the
// result.
struct Order {
  Crop crop;
  Resampling resampling;
  const PixelFormat* format;
  Program program;
  uint8_t* out;
};

// Those of one sample.
struct Orders {
  const Order* first;
  size_t count;

  const Order* begin() const { return first; }
  const Order* end() const { return first + count; }
};

struct Launch {
  const char* kernel;
  int jobs, slices, threads;
};

// What a batch takes on the device. Of items, it has the most that one job has.
struct Demand {
  uint64_t blocks = 0, work_bytes = 0;
  int64_t stretches = 0, image_blocks = 0, pixels = 0, halfway_pixels = 0, output_pixels = 0;
  bool augments = false;
};

// For one batch. Several threads may add samples at once.
class Packer {
 public:
  static size_t room_for_jobs(size_t samples, size_t outputs_per_sample);
  // And for each sample at most this much.
  static size_t room_for(size_t file_size, size_t point_count, Orders orders);

  // `memory` is aligned to 16 bytes, and has at least the room for the jobs.
  Packer(uint8_t* memory, size_t size, size_t samples, size_t outputs_per_sample);

  // False for a sample that is left to the CPU, which also judges whether it is damaged.
  bool add(const Kernels& kernels, size_t sample, Bytes file, Bytes seek_points, Orders orders);

  // Once all are added.
  size_t packed_size() const { return std::min<size_t>(used_, size_); }
  const Demand& demand() const { return demand_; }
  std::vector<Launch> launches() const;

 private:
  class SamplePacker;

  bool reserve(const Demand& more, ImageJob& job);

  uint8_t* memory_;
  size_t size_, samples_, outputs_per_sample_;
  std::atomic<size_t> used_;
  std::mutex mutex_;
  Demand demand_;
};

}  // namespace ofpipe::cuda
