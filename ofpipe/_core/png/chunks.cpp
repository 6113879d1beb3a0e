#include "png/chunks.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "png/libdeflate.h"

namespace ofpipe {
namespace {

using namespace std::string_view_literals;

constexpr size_t kSignature = 8, kFrame = 12;  // a chunk's length, kind and checksum
constexpr uint32_t kMostSide = 65535;          // as in a JPEG
constexpr size_t kMostInflation = 1032;        // which no deflate stream exceeds

uint32_t big_endian(const uint8_t* at) { return __builtin_bswap32(load<uint32_t>(at)); }

std::string_view text_of(const uint8_t* at, size_t size) {
  return {reinterpret_cast<const char*>(at), size};
}

struct Chunk {
  std::string_view kind;
  Bytes body;

  bool has_right_checksum() const {
    return libdeflate()->crc32(0, kind.data(), kind.size() + body.size) ==
           big_endian(body.data + body.size);
  }
};

// Takes the first from `rest`.
std::optional<Chunk> next_chunk(Bytes& rest) {
  if (rest.size < kFrame || big_endian(rest.data) > rest.size - kFrame) return {};
  const Chunk chunk = {text_of(rest.data + 4, 4), {rest.data + 8, big_endian(rest.data)}};
  rest = {rest.data + kFrame + chunk.body.size, rest.size - kFrame - chunk.body.size};
  return chunk;
}

bool read_image_header(const Chunk& chunk, PngHeader& header) {
  if (chunk.kind != "IHDR" || chunk.body.size != 13 || !chunk.has_right_checksum()) return false;
  const uint8_t* const body = chunk.body.data;
  const uint32_t width = big_endian(body), height = big_endian(body + 4);
  const int depth = body[8], type = body[9];
  const bool is_plain = body[10] == 0 && body[11] == 0 && body[12] == 0;
  if (!is_plain || width - 1 >= kMostSide || height - 1 >= kMostSide || type > 6) return false;
  constexpr int kSamples[] = {1, 0, 3, 1, 2, 0, 4};
  header.width = width, header.height = height;
  header.depth = depth, header.color_type = type, header.samples = kSamples[type];
  const int least = header.samples == 1 ? 1 : 8, most = type == PngHeader::kPalette ? 8 : 16;
  return header.samples > 0 && depth >= least && depth <= most && (depth & (depth - 1)) == 0;
}

bool may_hold_orientation(const Chunk& chunk) {
  if (chunk.kind != "tEXt" && chunk.kind != "zTXt" && chunk.kind != "iTXt") {
    return chunk.kind == "eXIf";
  }
  const std::string_view text = text_of(chunk.body.data, chunk.body.size);
  const std::string_view key = text.substr(0, text.find('\0'));
  return key == "exif" || key == "Raw profile type exif" || key == "XML:com.adobe.xmp";
}

// For any chunk between IHDR and IEND but IDAT. False for one that Pillow may refuse, or that may
// change its pixels.
bool read_other(const Chunk& chunk, PngHeader& header) {
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  if (!std::all_of(chunk.kind.begin(), chunk.kind.end(), is_letter)) return false;
  if (!chunk.has_right_checksum()) return false;
  const size_t size = chunk.body.size;
  const bool is_late = header.data_chunks.data, has_palette = header.palette.data;
  if (chunk.kind == "PLTE") {
    header.palette = chunk.body;
    return !is_late && !has_palette && size >= 3 && size <= 3 * 256 && size % 3 == 0;
  }
  if (chunk.kind == "tRNS") {
    const bool fits = header.color_type == PngHeader::kPalette
                          ? has_palette && size <= header.palette.size / 3
                          : !header.has_alpha() && size == 2 * size_t(header.samples);
    return !std::exchange(header.has_transparent_colors, true) && !is_late && fits;
  }
  header.has_orientation |= may_hold_orientation(chunk);
  constexpr std::pair<std::string_view, size_t> kSizes[] = {
      {"gAMA"sv, 4}, {"cHRM"sv, 32}, {"sRGB"sv, 1}, {"pHYs"sv, 9}};
  for (const auto& [kind, usual] : kSizes) {
    if (chunk.kind == kind) return size == usual;
  }
  const bool is_animation = chunk.kind == "acTL" || chunk.kind == "fcTL" || chunk.kind == "fdAT";
  return chunk.kind[0] & 0x20 && !is_animation;  // a small first letter: it may be ignored
}

}  // namespace

bool parse_png(Bytes file, PngHeader& header) {
  if (!is_png(file) || !libdeflate()) return false;
  header = {};
  Bytes rest = {file.data + kSignature, file.size - kSignature};
  auto chunk = next_chunk(rest);
  if (!chunk || !read_image_header(*chunk, header)) return false;
  Bytes& data = header.data_chunks;
  for (const uint8_t* start = rest.data; (chunk = next_chunk(rest)); start = rest.data) {
    if (chunk->kind == "IEND") {
      // Else a few bytes could ask for gigabytes.
      return header.inflated_size(header.height) <= kMostInflation * header.stream_size &&
             (header.color_type != PngHeader::kPalette || header.palette.data);
    }
    if (chunk->kind == "IDAT") {
      if (!data.data) data.data = start;
      if (data.data + data.size != start) return false;
      data.size += kFrame + chunk->body.size, header.stream_size += chunk->body.size;
    } else if (!read_other(*chunk, header)) {
      return false;
    }
  }
  return false;
}

Bytes stream_of(const PngHeader& header, Scratch& memory) {
  Bytes rest = header.data_chunks;
  if (rest.size == kFrame + header.stream_size) return next_chunk(rest)->body;
  uint8_t* const stream = memory.reserve(header.stream_size);
  for (uint8_t* next = stream; const auto chunk = next_chunk(rest);) {
    next = std::copy_n(chunk->body.data, chunk->body.size, next);
  }
  return {stream, header.stream_size};
}

}  // namespace ofpipe
