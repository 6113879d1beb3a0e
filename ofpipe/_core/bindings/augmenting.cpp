// Augmenting and mixing images that are decoded already, by whichever back end.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include "bindings/target.h"

namespace ofpipe {
namespace {

// For each row: the other row, the own share, and the box as x, y, width and height.
using Mixtures = Array<const double, nb::shape<-1, 6>>;

Tile started_on(Augmenter& augmenter, const uint8_t* samples, Size size) {
  const Tile tile = augmenter.start(size);
  std::memcpy(tile.samples, samples, 3 * size.area());
  return tile;
}

int64_t checked_partner(const Mixtures& mixtures, int64_t row, Size size) {
  require(static_cast<size_t>(row) < mixtures.shape(0), "a row has no mixture");
  const auto within = [&](int i, double most) {
    return mixtures(row, i) >= 0 && mixtures(row, i) <= most;
  };
  require(within(0, mixtures.shape(0)) && within(1, 1) && within(2, size.width) &&
              within(3, size.height) && within(4, size.width - mixtures(row, 2)) &&
              within(5, size.height - mixtures(row, 3)),
          "a mixture is out of range");
  return static_cast<int64_t>(mixtures(row, 0));
}

void mix(const Kernels& kernels, const PlacedImages& images, Size size, const Mixtures& mixtures,
         const Target& target, int64_t row) {
  const auto whole = [&](int i) { return static_cast<int>(mixtures(row, i)); };
  const auto image = [&](int64_t i) { return ErasedTile{{size, images.at(i)}, target.program(i)}; };
  target.finish(kernels, image(row), image(whole(0)),
                {mixtures(row, 1), whole(2), whole(3), whole(4), whole(5)}, row);
}

double augment(Engine& engine, Places places, const nb::list& blocks,
               std::optional<std::array<int, 2>> sides, Array<const int64_t> rows,
               const Target& target, std::optional<Mixtures> mixtures) {
  const PlacedImages images(places, blocks, PyBUF_SIMPLE);
  const auto size_of = [&](int64_t row) {
    return sides ? Size{(*sides)[1], (*sides)[0]} : target.crop_size(row);
  };
  const auto check = [&](int64_t row) {
    sides ? target.require_room_for(row, size_of(row)) : target.require_room_for(row);
    images.require_room_for(row, 3 * size_of(row).area());
    require(!mixtures || (sides && target.program(row).before_erasures().empty()),
            "only erasing can come with mixing");
  };
  for (size_t i = 0; i < rows.size(); ++i) {
    check(rows(i));
    if (mixtures) check(checked_partner(*mixtures, rows(i), size_of(rows(i))));
  }
  StageClock clock;
  std::atomic<bool> out_of_memory = false;
  const nb::gil_scoped_release released;
  const auto task = [&](size_t i) {
    const StageClock::Lap lap(clock);
    const Size size = size_of(rows(i));
    try {
      if (mixtures) return mix(engine.kernels, images, size, *mixtures, target, rows(i));
      started_on(own_augmenter(), images.at(rows(i)), size);
      target.augment(engine.kernels, own_augmenter(), target.program(rows(i)), rows(i));
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  };
  // Before the next batch is decoded, which would push these images out of the cache.
  engine.pool.for_each(rows.size(), task, kUrgent);
  if (out_of_memory) throw std::bad_alloc();
  return clock.seconds_per_thread(engine.pool);
}

template <class Sample>
using Planes = Array<Sample, nb::shape<3, -1, -1>>;

void apply(Engine& engine, Planes<const uint8_t> image, Operations operations,
           Planes<uint8_t> out) {
  const auto size_of = [](const auto& planes) {
    require(std::max(planes.shape(1), planes.shape(2)) <= Operation::kMostSide,
            "an image is too large");
    return Size{static_cast<int>(planes.shape(2)), static_cast<int>(planes.shape(1))};
  };
  const Program program = program_of(operations, 0, operations.shape(0));
  const Size size = size_of(image);
  Size result = size;
  require(program.fits(result) && program.erasures().empty() && result == size_of(out),
          "an augmentation's settings are out of range");
  const nb::gil_scoped_release released;
  started_on(own_augmenter(), image.data(), size);
  std::memcpy(out.data(), own_augmenter().run(engine.kernels, program).samples, out.size());
}

}  // namespace

void bind_augmenting(nb::module_& module, nb::class_<Engine>& engine) {
  nb::class_<Programs>(module, "Programs")
      .def("__init__", [](Programs* self, Operations operations, decltype(Programs::spans) spans,
                          decltype(Programs::quantiles) quantiles) {
        new (self) Programs{operations, spans, quantiles};
      });
  engine
      .def("augment", augment, "places"_a, "blocks"_a, "size"_a.none(), "rows"_a, "target"_a,
           "mixtures"_a = nb::none())
      .def("apply", apply, "image"_a, "operations"_a, "out"_a.noconvert());
}

}  // namespace ofpipe
