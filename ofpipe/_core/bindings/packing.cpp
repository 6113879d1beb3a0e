// Packing a table of samples for the CUDA kernels, and running those on the host.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/images.h"
#include "bindings/target.h"
#include "cuda/on_host.h"

namespace ofpipe {
namespace {

// The core's view of a DeviceOutput (ofpipe/_backends/device_output.py).
struct DeviceTarget {
  Crops crops;
  Places places;                                  // offsets count elements
  Array<const int64_t, nb::shape<-1, 2>> blocks;  // the address, and how many elements lie there
  Resampling resampling;
  PixelFormat format;
  std::optional<Programs> programs;

  cuda::Order order(int64_t row) const {
    require(static_cast<size_t>(row) < std::min(crops.shape(0), places.shape(0)),
            "a sample names no row");
    const auto crop = load<Crop>(&crops(row, 0));
    const auto is_side = [](int side) { return side > 0 && side <= Crop::kMaxOutputSide; };
    Size size = {crop.out_width, crop.out_height};
    require(is_side(size.width) && is_side(size.height), "an output side is out of range");
    if (programs) size = programs->checked(row, size);
    const int64_t block = places(row, 0), offset = places(row, 1);
    require(static_cast<size_t>(block) < blocks.shape(0) &&
                lies_in(blocks(block, 1), offset, size.area() * format.channels()),
            "an image lies outside its block");
    const uintptr_t out = blocks(block, 0) + offset * element_size(format.element);
    return {crop, resampling, &format, programs ? programs->of(row) : Program{},
            reinterpret_cast<uint8_t*>(out)};
  }
};

struct Packed {
  size_t size, coefficient_bytes, work_bytes;
  std::vector<cuda::Launch> launches;
  double read_seconds, pack_seconds;
};

Packed pack(Engine& engine, SampleTable table, const nb::list& buffers, FileSet* files,
            const std::vector<const DeviceTarget*>& targets, const nb::callable& take,
            StopFlag stop) {
  const Samples samples(table, buffers);
  for (const DeviceTarget* target : targets) require(target, "a target is None");
  std::vector<cuda::Order> orders(samples.size() * targets.size());
  const auto orders_of = [&](size_t i) {
    return cuda::Orders{orders.data() + i * targets.size(), targets.size()};
  };
  size_t room = cuda::Packer::room_for_jobs(samples.size(), targets.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    const Sample& sample = samples[i];
    if (!can_decode(sample)) continue;
    require(sample.image.size >= 0, "an image has a negative size");
    for (size_t t = 0; t < targets.size(); ++t) {
      orders[i * targets.size() + t] = targets[t]->order(sample.row);
    }
    room += cuda::Packer::room_for(sample.image.size, sample.seek_points.size / 8, orders_of(i));
  }
  const auto memory = nb::cast<Array<uint8_t>>(take(room), false);
  require(memory.size() >= room && reinterpret_cast<uintptr_t>(memory.data()) % 16 == 0,
          "the memory to pack into is too small or misaligned");

  cuda::Packer packer(memory.data(), room, samples.size(), targets.size());
  StageClock packing;
  const double reading =
      for_each_image(engine, samples, files, stop, [&](size_t i, size_t, Bytes image) {
        const StageClock::Lap lap(packing);
        const bool is_taken =
            packer.add(engine.kernels, i, image, samples[samples[i].seek_points], orders_of(i));
        return is_taken ? Status::kOk : Status::kUnsupported;
      });
  return {packer.packed_size(),
          packer.demand().blocks * sizeof(cuda::Coefficients),
          packer.demand().work_bytes,
          packer.launches(),
          reading,
          packing.seconds_per_thread(engine.pool)};
}

void run_on_host(const cuda::Launch& launch, Array<const uint64_t, nb::shape<6>> batch,
                 int block_size) {
  static_assert(sizeof(cuda::Batch) == 6 * sizeof(uint64_t));
  require(block_size >= 1 && block_size <= 1024, "a block has from 1 to 1024 threads");
  const nb::gil_scoped_release released;
  cuda::run_on_host(launch, load<cuda::Batch>(batch.data()), block_size);
}

}  // namespace

void bind_packing(nb::module_& module, nb::class_<Engine>& engine) {
  nb::class_<DeviceTarget>(module, "DeviceTarget")
      .def(nb::init<Crops, Places, decltype(DeviceTarget::blocks), Resampling, PixelFormat,
                    std::optional<Programs>>(),
           "crops"_a, "places"_a, "blocks"_a, "resampling"_a, "format"_a,
           "programs"_a = nb::none());
  nb::class_<cuda::Launch>(module, "Launch")
      .def_ro("kernel", &cuda::Launch::kernel)
      .def_ro("jobs", &cuda::Launch::jobs)
      .def_ro("slices", &cuda::Launch::slices)
      .def_ro("threads", &cuda::Launch::threads);
  nb::class_<Packed>(module, "Packed")
      .def_ro("size", &Packed::size)
      .def_ro("coefficient_bytes", &Packed::coefficient_bytes)
      .def_ro("work_bytes", &Packed::work_bytes)
      .def_ro("launches", &Packed::launches)
      .def_ro("read_seconds", &Packed::read_seconds)
      .def_ro("pack_seconds", &Packed::pack_seconds);
  engine.def("pack", pack, "table"_a.noconvert(), "buffers"_a, "files"_a.none(), "targets"_a,
             "take"_a, "stop"_a.noconvert());
  module.def("run_on_host", run_on_host);
}

}  // namespace ofpipe
