#include "cuda/packer.h"

#include <algorithm>
#include <utility>

#include "augment/blurs.h"
#include "cuda/device/kernels.h"
#include "cuda/stretches.h"
#include "jpeg/huffman.h"

namespace ofpipe::cuda {
namespace {

constexpr size_t kAlignment = 16;
constexpr int64_t kMostPixels = 1 << 26;                  // so that the kernels can count in ints
constexpr uint64_t kMostDeviceBytes = uint64_t{2} << 30;  // for one batch's intermediate results
constexpr int kMostSlices = 1024;

#define OFPIPE_THREADS(name, threads, ...) constexpr Launch name = {#name, 0, 0, threads};
#define OFPIPE_PLAIN_THREADS(name, threads) OFPIPE_THREADS(name, threads, )
namespace launch_of {
OFPIPE_CUDA_KERNELS(OFPIPE_PLAIN_THREADS, OFPIPE_THREADS)
}

// Each output has an index and a weight for each tap. No filter has over 6 * step + 2 taps.
size_t room_for_filter(int source, int resized, int outputs) {
  const auto positive = [](int value) {
    return static_cast<size_t>(std::clamp(value, 1, 1 << 16));
  };
  const size_t taps = 6 * ceil_div(positive(source), positive(resized)) + 2;
  return positive(outputs) * (4 + 4 * std::min(taps, positive(source))) + 2 * kAlignment;
}

// In bytes. The kernels need no table where they have formulas.
size_t table_size(const PixelFormat& format) {
  const bool looks_up = format.element != Element::kUint8 && !format.normalization.has_formulas;
  return looks_up ? sizeof format.normalization.table : 0;
}

// Gives the table's number in the job, or -1 for a third table of its kind or an invalid one.
int place_table(const Header& header, int slot, int (&slots)[kTables], ImageJob& job) {
  const int first = is_dc(slot) ? 0 : kTables / 2;
  for (int table = first; table < first + kTables / 2; ++table) {
    if (slots[table] == slot) return table;
    if (slots[table] >= 0) continue;
    const Bytes definition = header.huffman[slot];
    if (!is_valid_table(slot, definition)) break;
    std::memcpy(job.tables[table], definition.data, definition.size);
    slots[table] = slot;
    return table;
  }
  return -1;
}

bool describe_file(const Header& header, ImageJob& job) {
  job.width = header.width, job.height = header.height, job.components = header.component_count;
  job.chroma_shift_x = header.chroma_shift_x, job.chroma_shift_y = header.chroma_shift_y;
  job.mcus_wide = header.mcus_wide, job.blocks_per_mcu = header.blocks_per_mcu;
  job.restart_interval = header.restart_interval;
  int slots[kTables] = {-1, -1, -1, -1};
  for (int b = 0; b < header.blocks_per_mcu; ++b) {
    const McuBlock block = header.blocks[b];
    const Component& component = header.components[block.component];
    const int dc = place_table(header, component.dc_slot, slots, job);
    const int ac = place_table(header, component.ac_slot, slots, job);
    if (dc < 0 || ac < 0) return false;
    job.blocks[b] = {block.component, block.column, block.row, static_cast<uint8_t>(dc),
                     static_cast<uint8_t>(ac)};
  }
  for (int c = 0; c < header.component_count; ++c) {
    std::copy_n(header.components[c].quantizer, 64, job.quantizers[c]);
  }
  return true;
}

Step step_of(const Operation& operation) {
  const auto gaussian = [&](int reach) {
    thread_local std::vector<int16_t> weights;
    const SymmetricTaps taps = gaussian_taps(operation.arguments[0], reach, weights);
    Step::Gaussian packed = {taps.reach, {}};
    std::copy_n(taps.weights, taps.reach + 1, packed.weights);
    return packed;
  };
  Step step = {operation, {}, {}, {}};
  if (operation.kind() == Operation::kGaussianBlur) {
    step.across = gaussian(operation.integer(1)), step.down = gaussian(operation.integer(2));
  } else if (operation.kind() == Operation::kBoxBlur) {
    step.box = box_taps(static_cast<float>(operation.arguments[0]));
  }
  return step;
}

}  // namespace

// One for each thread, with the memory that it reuses.
class Packer::SamplePacker {
 public:
  bool pack(Packer& packer, const Kernels& kernels, size_t sample, Bytes file, Bytes seek_points,
            Orders orders) {
    packer_ = &packer, demand_ = {};
    ImageJob job = {};
    if (!parse_header(file, header_) || !describe_file(header_, job)) return false;
    OutputJob* const outputs = at<OutputJob>(packer.samples_ * sizeof job) + sample * orders.count;
    for (size_t i = 0; i < orders.count; ++i) {
      if (!pack_output(orders.first[i], outputs[i])) return false;
      job.window = i ? union_of(job.window, outputs[i].window) : outputs[i].window;
    }
    for (size_t i = 0; i < orders.count; ++i) {
      outputs[i].window.x -= job.window.x, outputs[i].window.y -= job.window.y;
    }
    if (area_of(job.window) > kMostPixels) return false;
    job.mcus = header_.mcus_around(job.window);
    lay_out_samples(job);
    if (!pack_scan(kernels, seek_points, job) || !packer.reserve(demand_, job)) return false;
    at<ImageJob>(0)[sample] = job;
    return true;
  }

 private:
  template <class T>
  T* at(uint64_t offset) const {
    return reinterpret_cast<T*>(packer_->memory_ + offset);
  }

  // Null if the memory is full.
  template <class T>
  T* take(size_t count, uint64_t& offset) {
    const size_t size = round_up(count * sizeof(T), kAlignment);
    offset = packer_->used_.fetch_add(size, std::memory_order_relaxed);
    return offset + size <= packer_->size_ ? at<T>(offset) : nullptr;
  }

  uint64_t take_work(uint64_t size) {
    return std::exchange(demand_.work_bytes,
                         demand_.work_bytes + round_up<uint64_t>(size, kAlignment));
  }

  void lay_out_samples(ImageJob& job) {
    for (int c = 0; c < job.components; ++c) {
      const int wide = header_.components[c].mcu_width(), high = header_.components[c].mcu_height();
      job.planes[c] = {take_work(area_of(job.mcus) * wide * high), wide, high};
    }
    demand_.pixels = area_of(job.window);
    job.pixels = take_work(sizeof(uint32_t) * demand_.pixels);
    demand_.blocks = demand_.image_blocks = job.block_count();
  }

  bool pack_scan(const Kernels& kernels, Bytes seek_points, ImageJob& job) {
    const auto has_window = [&](Bytes scan) {
      scan_.assign(kernels, scan);
      return list_.assign(header_, scan_, seek_points, job.mcus);
    };
    const Bytes start = likely_enough_of_scan(header_, seek_points, job.mcus);
    if (!has_window(start) && !has_window(header_.scan)) return false;
    const std::vector<Stretch>& stretches = list_.stretches();
    Stretch* const packed = take<Stretch>(stretches.size(), job.stretches);
    uint8_t* const bytes = take<uint8_t>(list_.byte_count() + ImageJob::kScanPadding, job.scan);
    if (!packed || !bytes) return false;
    std::copy(stretches.begin(), stretches.end(), packed);
    list_.copy_bytes(scan_, bytes);
    std::memset(bytes + list_.byte_count(), 0, ImageJob::kScanPadding);
    demand_.stretches = job.stretch_count = static_cast<int>(stretches.size());
    return true;
  }

  bool pack_output(const Order& order, OutputJob& job) {
    const auto route = routes_.build(header_, order.crop, order.resampling, false);
    if (!route || route->reduction > 1) return false;
    job = {};
    job.window = route->window, job.orientation = route->orientation;
    job.size = {order.crop.out_width, order.crop.out_height};
    job.out = order.out;
    if (!pack_format(*order.format, job)) return false;
    job.resizes = route->horizontal != nullptr, job.height_first = route->height_first;
    if (job.resizes) {
      if (!pack_filter(*route->horizontal, job.across)) return false;
      if (!pack_filter(*route->vertical, job.down)) return false;
      job.halfway_size = job.height_first ? Size{job.window.width, job.down.outputs}
                                          : Size{job.across.outputs, job.window.height};
      job.halfway = take_work(sizeof(uint32_t) * job.halfway_size.area());
    }
    demand_.halfway_pixels = std::max<int64_t>(demand_.halfway_pixels, job.halfway_size.area());
    demand_.output_pixels = std::max<int64_t>(demand_.output_pixels, job.size.area());
    if (std::max(demand_.halfway_pixels, demand_.output_pixels) > kMostPixels) return false;
    return order.program.empty() || pack_program(order.program, job);
  }

  bool pack_format(const PixelFormat& format, OutputJob& job) {
    const Normalization& normalization = format.normalization;
    job.format = format, job.has_formulas = normalization.has_formulas;
    std::copy_n(normalization.formulas, 3, job.formulas);
    if (table_size(format) == 0) return true;
    uint8_t* const table = take<uint8_t>(table_size(format), job.table);
    if (table) std::memcpy(table, normalization.table, table_size(format));
    return table != nullptr;
  }

  bool pack_filter(const Filter& filter, PackedFilter& packed) {
    const size_t outputs = filter.outputs, taps = filter.max_taps;
    packed = {0, 0, filter.outputs, filter.max_taps};
    int32_t* const first = take<int32_t>(outputs, packed.first);
    int32_t* const weights = take<int32_t>(outputs * taps, packed.weights);
    if (!first || !weights) return false;
    std::copy_n(filter.first, outputs, first);
    for (size_t t = 0; t < taps; ++t) {
      for (size_t i = 0; i < outputs; ++i)
        weights[i * taps + t] = filter.weights[i * filter.row_size + t];
    }
    return true;
  }

  bool pack_program(Program program, OutputJob& job) {
    job.step_count = static_cast<int>(program.last - program.first);
    Step* step = take<Step>(job.step_count, job.steps);
    if (!step || !program.erasures().empty()) return false;  // torch erases, after normalizing
    uint64_t area = job.size.area(), scratch = scratch_size(job.size);
    for (const Operation& operation : program) {
      *step++ = step_of(operation);
      if (operation.kind() != Operation::kReframe) continue;
      const Size size = frame_of(operation).size;
      area = std::max<uint64_t>(area, size.area()), scratch = std::max(scratch, scratch_size(size));
    }
    for (uint64_t& tile : job.tiles) tile = take_work(sizeof(uint32_t) * area);
    job.scratch = take_work(scratch);
    demand_.augments = true;
    return area <= kMostPixels;
  }

  Packer* packer_ = nullptr;
  Demand demand_;
  Header header_;
  ScanBits scan_;
  StretchList list_;
  RouteBuilder routes_;
};

size_t Packer::room_for_jobs(size_t samples, size_t outputs_per_sample) {
  return samples * (sizeof(ImageJob) + outputs_per_sample * sizeof(OutputJob));
}

size_t Packer::room_for(size_t file_size, size_t point_count, Orders orders) {
  size_t room = file_size + ImageJob::kScanPadding + point_count * sizeof(Stretch) + 2 * kAlignment;
  for (const auto& [crop, resampling, format, program, out] : orders) {
    room += room_for_filter(crop.width, crop.resized_width, crop.out_width) +
            room_for_filter(crop.height, crop.resized_height, crop.out_height) +
            (program.last - program.first) * sizeof(Step) + table_size(*format) + kAlignment;
  }
  return room;
}

Packer::Packer(uint8_t* memory, size_t size, size_t samples, size_t outputs_per_sample)
    : memory_(memory),
      size_(size),
      samples_(samples),
      outputs_per_sample_(outputs_per_sample),
      used_(room_for_jobs(samples, outputs_per_sample)) {
  for (size_t i = 0; i < samples; ++i) reinterpret_cast<ImageJob*>(memory)[i].stretch_count = 0;
}

bool Packer::add(const Kernels& kernels, size_t sample, Bytes file, Bytes seek_points,
                 Orders orders) {
  thread_local SamplePacker packer;
  return orders.count > 0 && packer.pack(*this, kernels, sample, file, seek_points, orders);
}

bool Packer::reserve(const Demand& more, ImageJob& job) {
  const std::lock_guard lock(mutex_);
  const uint64_t blocks = demand_.blocks + more.blocks, work = demand_.work_bytes + more.work_bytes;
  if (blocks * sizeof(Coefficients) + work > kMostDeviceBytes) return false;
  job.first_block = std::exchange(demand_.blocks, blocks);
  job.work = std::exchange(demand_.work_bytes, work);
  for (const auto items : {&Demand::stretches, &Demand::image_blocks, &Demand::pixels,
                           &Demand::halfway_pixels, &Demand::output_pixels}) {
    demand_.*items = std::max(demand_.*items, more.*items);
  }
  demand_.augments |= more.augments;
  return true;
}

std::vector<Launch> Packer::launches() const {
  std::vector<Launch> all;
  // The largest job sets the slices of all. Those that a smaller one has no use for end at once.
  const auto add = [&](Launch launch, size_t jobs, int64_t items, int64_t items_per_thread) {
    const int64_t slices = ceil_div(items, launch.threads * items_per_thread);
    launch.jobs = static_cast<int>(jobs);
    launch.slices = static_cast<int>(std::min<int64_t>(slices, kMostSlices));
    if (slices > 0) all.push_back(launch);
  };
  const size_t outputs = samples_ * outputs_per_sample_;
  add(launch_of::decode_stretches, samples_, demand_.stretches, 1);
  add(launch_of::invert_blocks, samples_, demand_.image_blocks, 4);
  add(launch_of::convert_colors, samples_, demand_.pixels, 32);
  add(launch_of::resize_first, outputs, demand_.halfway_pixels, 16);
  add(launch_of::resize_second, outputs, demand_.output_pixels, 8);
  add(launch_of::augment, outputs, demand_.augments, 1);
  return all;
}

}  // namespace ofpipe::cuda
