// Checking the files of deferred images, and doing the work that was noted on them.
#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "bindings/engine.h"
#include "deferred/renderer.h"

namespace ofpipe {
namespace {

struct HeldOrigin : Origin {
  nb::bytes held[2];

  HeldOrigin(nb::bytes content, nb::bytes found, int width, int height, int bytes_a_pixel)
      : held{content, found} {
    data = bytes_of(content), findings = bytes_of(found);
    size = {width, height}, pixel_size = bytes_a_pixel;
    require(Program{}.fits(size), "an image's side is out of range");
    require(pixel_size == 0 ||
                ((pixel_size == 1 || pixel_size == 4) && data.size == pixel_size * size.area()),
            "the pixels do not fit the size");
  }
};

Renderer& own_renderer() {
  thread_local std::unique_ptr<Renderer> renderer;
  if (!renderer) renderer = std::make_unique<Renderer>();
  return *renderer;
}

// One checksum and a length would be the same for two of a million photos once in a thousand sets.
nb::object content_key(const Engine& engine, const nb::bytes& content) {
  const auto [data, size] = bytes_of(content);
  const uint32_t key[3] = {engine.kernels.crc32c(data, size / 2),
                           engine.kernels.crc32c(data + size / 2, size - size / 2),
                           static_cast<uint32_t>(size)};
  return new_bytes(reinterpret_cast<const uint8_t*>(key), sizeof key);
}

nb::object checked_points(const Engine& engine, const nb::bytes& jpeg, size_t bytes_per_point,
                          size_t most_scans) {
  require(bytes_per_point > 0, "seek points need a spacing");
  const Bytes file = bytes_of(jpeg);
  std::vector<uint64_t> points;
  const bool is_whole = [&] {
    const nb::gil_scoped_release released;
    return own_renderer().check(engine.kernels, file, bytes_per_point, most_scans, points);
  }();
  if (!is_whole) return nb::none();
  return new_bytes(reinterpret_cast<const uint8_t*>(points.data()), 8 * points.size());
}

Call call_of(const nb::tuple& row) {
  Call call = {};
  require(row.size() >= 1 && row.size() <= 1 + std::size(call.arguments), "a call is malformed");
  call.code = nb::cast<double>(row[0]);
  if (call.is(Call::kTable)) {
    require(row.size() == 2, "a call is malformed");
    const Bytes table = bytes_of(nb::cast<nb::bytes>(row[1]));
    if (table.size == 3 * 256) call.table = table.data;
    return call;
  }
  for (size_t i = 1; i < row.size(); ++i) call.arguments[i - 1] = nb::cast<double>(row[i]);
  return call;
}

// The tuples keep all that they refer to alive while the GIL is released.
std::vector<size_t> render(const Engine& engine, const nb::tuple& jobs, HeightFirst height_first,
                           bool past_cache) {
  struct Group {
    Origin* origin;
    std::vector<View> views;
    std::vector<size_t> jobs;
  };
  std::vector<Group> groups;
  std::unordered_map<const Origin*, size_t> group_of;
  std::unordered_map<const PixelFormat*, PixelFormat> formats;
  std::vector<Call> calls;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto job = nb::cast<nb::tuple>(jobs[i]);
    require(job.size() == 5, "a job is malformed");
    Origin* const origin = &nb::cast<HeldOrigin&>(job[0]);
    calls.clear();
    for (const nb::handle row : nb::cast<nb::tuple>(job[1])) {
      calls.push_back(call_of(nb::cast<nb::tuple>(row)));
    }
    auto plan = plan_of(origin->size, calls, height_first);
    require(plan.has_value(), "a call's settings are out of range");
    const auto& given = nb::cast<const PixelFormat&>(job[2]);
    PixelFormat& format = formats.try_emplace(&given, given).first->second;
    format.past_cache = past_cache;
    const auto address = nb::cast<uintptr_t>(job[3]);
    require(plan->result.area() * format.pixel_size() == nb::cast<size_t>(job[4]),
            "an image does not fill its memory");
    require(address && address % element_size(format.element) == 0, "an image is misaligned");
    auto* const out = reinterpret_cast<uint8_t*>(address);
    const auto [place, is_new] = group_of.try_emplace(origin, groups.size());
    if (is_new) groups.push_back({origin, {}, {}});
    groups[place->second].views.push_back({std::move(*plan), &format, out});
    groups[place->second].jobs.push_back(i);
  }
  std::vector<size_t> failed;
  const nb::gil_scoped_release released;
  for (const Group& group : groups) {
    if (own_renderer().render(engine.kernels, *group.origin, group.views) != Status::kOk) {
      failed.insert(failed.end(), group.jobs.begin(), group.jobs.end());
    }
  }
  return failed;
}

}  // namespace

void bind_deferred(nb::module_& module, nb::class_<Engine>& engine) {
  nb::class_<HeldOrigin>(module, "Origin")
      .def(nb::init<nb::bytes, nb::bytes, int, int, int>())
      .def_prop_ro("held_bytes", [](HeldOrigin& self) {
        const std::lock_guard guard(self.lock);
        return self.data.size + self.findings.size + (self.kept ? 3 * self.size.area() : 0);
      });
  engine.def("content_key", content_key).def("checked_points", checked_points);
  engine.def("render", render);
}

}  // namespace ofpipe
