// PNG files outside the table of samples: checking one, and undoing its compression for Pillow.
#include <nanobind/stl/pair.h>

#include "bindings/images.h"
#include "png/alpha.h"

namespace ofpipe {
namespace {

uint8_t* memory_of(const nb::object& made) {
  return reinterpret_cast<uint8_t*>(PyBytes_AsString(made.ptr()));
}

// Each call opens the file while it holds the GIL, and no Python code runs before it is done with
// the decoder: making bytes starts no garbage collection.
nb::object inflate_png(const Engine& engine, const nb::bytes& file) {
  const DecoderUse decoder = own_decoder();
  PngDecoder& png = decoder->png();
  if (!png.open(engine.kernels, bytes_of(file), false)) return nb::none();
  const nb::object inflated = new_bytes(nullptr, png.inflated_size());
  uint8_t* const out = memory_of(inflated);
  std::memset(out + png.inflated_size() - PngDecoder::kPadding, 0, PngDecoder::kPadding);
  const bool is_whole = [&] {
    const nb::gil_scoped_release released;
    return png.inflate_into(out);
  }();
  return is_whole ? inflated : nb::none();
}

nb::object png_rows(const Engine& engine, const nb::bytes& file, const nb::bytes& inflated) {
  const DecoderUse decoder = own_decoder();
  PngDecoder& png = decoder->png();
  if (!png.open(engine.kernels, bytes_of(file), false)) return nb::none();
  require(!inflated.size() || png.use_inflated(bytes_of(inflated)), "these are not its rows");
  const PngHeader& header = png.header();
  const size_t row_size = header.bytes_of(header.width);
  const nb::object rows = new_bytes(nullptr, row_size * header.height);
  uint8_t* const out = memory_of(rows);
  const bool is_whole = [&] {
    const nb::gil_scoped_release released;
    if (!png.start(header)) return false;
    for (int y = 0; y < header.height; ++y) std::memcpy(out + y * row_size, png.row(y), row_size);
    return true;
  }();
  return is_whole ? rows : nb::none();
}

bool is_picture(const Engine& engine, const nb::bytes& file, const nb::bytes& inflated,
                bool has_background) {
  const Bytes bytes = bytes_of(file), rows = bytes_of(inflated);
  const nb::gil_scoped_release released;
  const DecoderUse decoder = own_decoder();
  PngDecoder& png = decoder->png();
  return png.open(engine.kernels, bytes, false) && png.use_inflated(rows) &&
         needs_no_conversion(engine.kernels, png, has_background);
}

std::pair<size_t, size_t> place_of_png_data(const nb::bytes& file) {
  PngHeader header;
  if (!parse_png(bytes_of(file), header)) return {};
  const size_t start = header.data_chunks.data - bytes_of(file).data;
  return {start, start + header.data_chunks.size};
}

}  // namespace

void bind_png(nb::module_& module, nb::class_<Engine>& engine) {
  module.def("load_libdeflate",
             [](const nb::bytes& path) { return load_libdeflate(path.c_str()); });
  module.def("place_of_png_data", place_of_png_data);
  engine.def("inflate_png", inflate_png).def("png_rows", png_rows);
  engine.def("needs_no_conversion", is_picture);
}

}  // namespace ofpipe
