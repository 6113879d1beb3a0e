// Noted calls give the same pixels together, alone and one by one. Origins that lie do no harm.
#include <algorithm>
#include <random>

#include "any_program.h"
#include "deferred/renderer.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

namespace {

using Pixels = std::vector<uint8_t>;
using Calls = std::vector<Call>;

const PixelFormat kInterleaved = {{Color::kRgb, Element::kUint8, true}};
Renderer renderer;

struct Job {
  Calls calls;
  PixelFormat format;
};

// What an Origin is made of. Each rendering takes a new one, since an Origin keeps what it decodes.
struct Source {
  Pixels data;
  std::vector<uint64_t> points;
  Size size;
  int pixel_size;
  HeightFirst height_first;

  // The jobs' results in a row, with `at_once` of them a call. Empty if the renderer refuses.
  Pixels render(const Kernels& kernels, const std::vector<Job>& jobs, size_t at_once = 1) const {
    Origin origin;
    origin.data = bytes_of(data), origin.findings = bytes_of(points);
    origin.size = size, origin.pixel_size = pixel_size;
    std::vector<Pixels> results;
    std::vector<View> views;
    for (const Job& job : jobs) {
      const auto plan = plan_of(size, job.calls, height_first);
      check(plan.has_value(), "calls that fit have a plan");
      results.emplace_back(plan->result.area() * job.format.pixel_size());
      views.push_back({*plan, &job.format, results.back().data()});
      if (views.size() < at_once && &job != &jobs.back()) continue;
      if (renderer.render(kernels, origin, views) != Status::kOk) return {};
      views.clear();
    }
    Pixels all;
    for (const Pixels& result : results) all.insert(all.end(), result.begin(), result.end());
    return all;
  }

  // The pixels after these calls.
  Source after(const Kernels& kernels, const Calls& calls) const {
    const Pixels rgb = render(kernels, {{calls, kInterleaved}});
    check(!rgb.empty(), "pixels and a file that was passed are rendered");
    Pixels rgbx(rgb.size() / 3 * 4);
    for (size_t i = 0; i < rgb.size(); ++i) rgbx[i + i / 3] = rgb[i];
    return {rgbx, {}, plan_of(size, calls, height_first)->result, 4, height_first};
  }
};

// Mostly the calls that plan_of moves and merges.
Call any_call(Choices& choose, Size size, const uint8_t* table) {
  const auto below = [&](int limit) { return static_cast<double>(choose.below(limit)); };
  const auto around = [&](double centre) { return centre + (below(201) - 100) / 256; };
  const auto side = [&](int old) { return choose.below(4) ? 1 + below(70) : old; };
  const int x = choose.below(size.width), y = choose.below(size.height);
  switch (choose.below(8)) {
    case 0:
      return {{Call::kTurn, {1 + below(8)}}, nullptr};
    case 1:
      return {{Call::kResize, {side(size.width), side(size.height), below(5)}}, nullptr};
    case 2:  // of a box
      return {{Call::kResize,
               {side(size.width), side(size.height), below(5), x / 3., x / 2., y / 2., y / 7.}},
              nullptr};
    case 3:
      return {{Operation::kReframe,
               {1. * x, 1. * y, 1 + below(size.width - x), 1 + below(size.height - y)}},
              nullptr};
    case 4:  // with padding
      return {
          {Operation::kReframe,
           {x - below(40), y - below(40), 1 + below(70), 1 + below(70), below(4), below(1 << 24)}},
          nullptr};
    case 5:  // one that keeps most of the image in view
      return {{Operation::kWarp,
               {around(1), around(0), around(0), around(0), around(1), around(0), below(3)}},
              nullptr};
    case 6:
      return {{Call::kTable, {}}, table};
    default:
      const auto program = any_program(choose, size, 0, Operation::kErase);
      return {program.empty() ? Operation{Operation::kFlip, {}} : program[0], nullptr};
  }
}

Job any_job(Choices& choose, const Source& source, bool is_gray, const uint8_t* table) {
  static const Normalization kNormalizations[] = {some_normalization(false),
                                                  some_normalization(true)};
  Job job = {{},
             {{choose.below(4) ? Color::kRgb : Color::kGray, static_cast<Element>(choose.below(4)),
               choose.below(2) == 0, choose.below(2) == 0},
              kNormalizations[choose.below(2)]}};
  for (int count = choose.below(6); count > 0; --count) {
    const auto plan = plan_of(source.size, job.calls, source.height_first);
    check(plan.has_value(), "calls that fit have a plan");
    job.calls.push_back(any_call(choose, plan->result, table));
  }
  // Only an image with three equal channels is asked for in gray.
  if (job.format.color == Color::kGray && (!is_gray || !job.calls.empty())) {
    job.calls.push_back({{Operation::kSaturation, {0}}, nullptr});
  }
  return job;
}

void compare_ways(const Kernels& kernels, const Source& source, const std::vector<Job>& jobs) {
  const Source decoded = source.after(kernels, {});
  Pixels alone;
  for (const Job& job : jobs) {
    Source image = decoded;
    for (const Call& call : job.calls) image = image.after(kernels, {call});
    const Pixels pixels = source.render(kernels, {job});
    check(pixels == image.render(kernels, {{{}, job.format}}),
          "a chain gives the bytes of its calls one by one");
    alone.insert(alone.end(), pixels.begin(), pixels.end());
  }
  check(source.render(kernels, jobs, jobs.size()) == alone, "jobs share a decoding unchanged");
  check(source.render(kernels, jobs) == alone, "an origin that is used again gives the same");
}

// As if the index had vouched for another file.
void falsify(Choices& choose, Source& source) {
  auto& points = source.points;
  if (choose.below(4) == 0) points.resize(choose.below(80), points.empty() ? 0 : points.back());
  if (choose.below(8) == 0) source.size.height = 1 + choose.below(source.size.height);
  if (points.empty()) return;
  const int point = choose.below(static_cast<int>(points.size()));
  points[point] ^= uint64_t{1} << choose.below(64);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kMostScans = 64, kMostArea = 1 << 15;
  Choices input(data, size);
  const auto seed = input.bytes(44), file = input.rest();
  // Several chains take more choices than the input has room for.
  std::mt19937 random(portable_kernels().crc32c(seed.data(), seed.size()));
  Pixels noise(4096), table(3 * 256);
  for (Pixels* bytes : {&noise, &table})
    std::generate(bytes->begin(), bytes->end(), std::ref(random));
  Choices choose(noise.data(), noise.size());

  Source source = {file, {}, {}, 0, static_cast<HeightFirst>(choose.below(3))};
  Header header;
  bool is_whole = true;
  if (parse_frame(bytes_of(file), header) && is_small(header) && choose.below(4)) {
    source.size = {header.width, header.height};
    if (!Program{}.fits(source.size) || source.size.area() > kMostArea) return 0;
    const size_t spacing = 1 + choose.below(200);
    at_every_level([&](const Kernels& kernels) {
      is_whole = renderer.check(kernels, bytes_of(file), spacing, kMostScans, source.points);
      const Bytes points = bytes_of(source.points);
      Pixels verdict(points.data, points.data + points.size);
      verdict.push_back(is_whole);
      return verdict;
    });
    if (is_whole) {
      const Pixels cut(file.begin(), file.begin() + choose.below(static_cast<int>(file.size())));
      std::vector<uint64_t> points;
      check(!renderer.check(portable_kernels(), bytes_of(cut), spacing, kMostScans, points) ||
                points == source.points,
            "a cut file passes only if it has lost nothing but what follows the image");
    }
  } else {
    source.size = {1 + choose.below(70), 1 + choose.below(70)};
    source.pixel_size = choose.below(2) ? 4 : 1;
    source.data = Pixels(source.pixel_size * source.size.area());
    std::generate(source.data.begin(), source.data.end(), std::ref(random));
  }
  if (!source.pixel_size && choose.below(4) == 0) falsify(choose, source), is_whole = false;

  const bool is_gray = source.pixel_size ? source.pixel_size == 1 : header.component_count == 1;
  std::vector<Job> jobs(1 + choose.below(4));
  for (Job& job : jobs) job = any_job(choose, source, is_gray, table.data());
  const size_t at_once = 1 + choose.below(4);
  at_every_level([&](const Kernels& kernels) { return source.render(kernels, jobs, at_once); });
  // Any level will do, and the choice must not depend on how many this processor has.
  const auto& levels = kernel_levels();
  if (is_whole) compare_ways(*levels[choose.below(256) % levels.size()], source, jobs);
  return 0;
}
