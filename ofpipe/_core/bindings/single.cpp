// One image straight from its bytes to an array, for callers who cannot spread the cost of a table
// of samples over a batch.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include "bindings/images.h"
#include "bindings/seek_point_search.h"
#include "png/alpha.h"

namespace ofpipe {
namespace {

struct Wishes {
  const SeekPointSearch& search;
  size_t most_scans;
  bool needs_orientation, has_background;
};

// Opens and checks the file, and may replace its seek points. Nothing for all but plain, good ones.
std::optional<Size> open_whole(const Kernels& kernels, Decoder& decoder, Bytes file,
                               const Wishes& wishes, Bytes& seek_points) {
  const bool is_a_png = decoder.open_png(kernels, file, false);
  const bool is_baseline = !is_a_png && decoder.open(kernels, file);
  if (!is_a_png && !is_baseline &&
      !decoder.open_progressive(kernels, file, wishes.most_scans, false)) {
    return {};
  }
  const Header& header = decoder.header();
  const bool may_be_turned = is_a_png ? decoder.png().header().has_orientation : header.has_app1;
  if (int64_t{header.width} * header.height > wishes.search.most_pixels) return {};
  if (may_be_turned && wishes.needs_orientation) return {};
  if (is_a_png && !needs_no_conversion(kernels, decoder.png(), wishes.has_background)) return {};
  if (is_baseline && seek_points.size == 0) {
    thread_local std::vector<uint64_t> points;
    if (decoder.find_seek_points(wishes.search.bytes_per_point, points) != Status::kOk) return {};
    seek_points = {reinterpret_cast<const uint8_t*>(points.data()), 8 * points.size()};
  }
  return Size{header.width, header.height};
}

nb::object decode_single(const Engine& engine, const nb::list& file_and_points,
                         const std::optional<std::array<int, 4>>& window, bool channels_last,
                         const SeekPointSearch& search, size_t most_scans, bool needs_orientation,
                         bool has_background) {
  const HeldBuffers given(file_and_points);
  require(given.size() == 2 && search.bytes_per_point > 0, "the arguments are malformed");
  const auto release = [](void* memory) noexcept { std::free(memory); };
  std::unique_ptr<void, decltype(release)> memory(nullptr, release);
  Crop crop = {};
  const auto decode = [&] {
    const nb::gil_scoped_release released;
    const DecoderUse decoder = own_decoder();
    Bytes points = given[1];
    const Wishes wishes = {search, most_scans, needs_orientation, has_background};
    const auto size = open_whole(engine.kernels, *decoder, given[0], wishes, points);
    if (!size) return false;
    const auto [x, y, width, height] = window.value_or(std::array{0, 0, size->width, size->height});
    crop = {x, y, width, height, width, height, 0, 0, width, height, 0, 1};
    if (!crop.fits(size->width, size->height)) return false;
    memory.reset(std::malloc(3 * Size{width, height}.area()));
    const PixelFormat format = {{Color::kRgb, Element::kUint8, channels_last}};
    auto* const out = static_cast<uint8_t*>(memory.get());
    return out && decoder->decode(points, crop, {}, format, out) == Status::kOk;
  };
  try {
    if (!decode()) return nb::none();
  } catch (const std::bad_alloc&) {
    return nb::none();
  }
  const size_t width = crop.width, height = crop.height;
  const size_t shapes[2][3] = {{3, height, width}, {height, width, 3}};
  const nb::capsule owner(memory.get(), release);
  return nb::cast(
      nb::ndarray<nb::numpy, uint8_t>(memory.release(), 3, shapes[channels_last], owner));
}

}  // namespace

void bind_single(nb::class_<Engine>& engine) {
  engine.def("decode_single", decode_single, "file_and_points"_a, "window"_a.none(),
             "channels_last"_a, "search"_a, "most_scans"_a, "needs_orientation"_a,
             "has_background"_a);
}

}  // namespace ofpipe
