// Time per stage of the native core, for benchmarks/stages.py:  stages PLAN FILE...
//
// PLAN holds a Crop for each file. A kernel's time is what decoding saves when that kernel does
// nothing.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>

#include "decoder.h"
#include "pixels/normalization.h"
#include "system/file_set.h"

using namespace ofpipe;

namespace {

constexpr int kRounds = 7;

std::vector<uint8_t> read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Image {
  size_t number;
  std::vector<uint8_t> file;
  Header header;
  std::vector<uint64_t> points;
  Crop crop;

  Bytes bytes() const { return {file.data(), file.size()}; }
};

using Works = std::vector<std::pair<std::string, std::function<void(Image&)>>>;
using Times = std::array<double, kRounds>;  // in microseconds an image

// The kinds of work take turns every megabyte of files, so that they share the machine's moods.
std::map<std::string, Times> measure(const Works& works, std::vector<Image>& images) {
  std::map<std::string, Times> times;
  for (int round = -1; round < kRounds; ++round) {
    for (size_t first = 0, end = 0; first < images.size(); first = end) {
      for (size_t size = 0; end < images.size() && size < 1 << 20;)
        size += images[end++].file.size();
      for (const auto& [name, work] : works) {
        const auto start = std::chrono::steady_clock::now();
        for (size_t i = first; i < end; ++i) work(images[i]);
        const std::chrono::duration<double, std::micro> time =
            std::chrono::steady_clock::now() - start;
        if (round >= 0) times[name][round] += time.count() / images.size();
      }
    }
  }
  return times;
}

Times operator+(Times a, const Times& b) {
  for (int i = 0; i < kRounds; ++i) a[i] += b[i];
  return a;
}

Times operator-(Times a, const Times& b) {
  for (int i = 0; i < kRounds; ++i) a[i] -= b[i];
  return a;
}

void print(const char* stage, Times times) {
  std::sort(times.begin(), times.end());
  std::printf("| %s | %.0f (%.0f-%.0f) |\n", stage, times[kRounds / 2], times.front(),
              times.back());
}

}  // namespace

int main(int count, char** arguments) {
  Kernels kernels = *kernel_levels().back();
  const char* const forced = std::getenv("OFPIPE_KERNELS");
  for (const Kernels* level : kernel_levels()) {
    if (forced && std::strcmp(forced, level->name) == 0) kernels = *level;
  }
  const auto decoder = std::make_unique<Decoder>();
  const std::vector<uint8_t> plan = read_file(arguments[1]);
  std::vector<Image> images;
  images.reserve(count);
  for (int i = 2; i < count; ++i) {
    Image& image = images.emplace_back();
    image.number = i - 2;
    image.file = read_file(arguments[i]);
    image.crop = load<Crop>(&plan.at((i - 2) * sizeof(Crop)));
    if (!parse_header(image.bytes(), image.header) || !decoder->open(kernels, image.bytes()) ||
        decoder->find_seek_points(256, image.points) != Status::kOk) {
      images.pop_back();
    }
  }
  if (images.empty()) return std::puts("none of these is a baseline JPEG"), 1;

  float table[3 * 256];
  for (int i = 0; i < 3 * 256; ++i) table[i] = (i % 256 / 255.f - 0.45f) / 0.225f;
  const PixelFormat format = {{Color::kRgb, Element::kFloat32, false, true},
                              normalization_of(table)};
  const size_t image_size =
      images[0].crop.out_width * images[0].crop.out_height * format.pixel_size();
  Scratch batches;
  uint8_t* const out =
      batches.reserve(200 * image_size + 64);  // as in a loader, too large for the cache
  std::memset(out, 1, 200 * image_size);
  const size_t to_line = -reinterpret_cast<uintptr_t>(out) % 64;
  size_t slot = 0;
  constexpr Resampling kHow = {Interpolation::kBilinear, true, HeightFirst::kIfShrunk};
  const auto decoding = [&] {
    return [&, kernels](Image& image) {
      const Bytes points = {reinterpret_cast<const uint8_t*>(image.points.data()),
                            8 * image.points.size()};
      decoder->open(kernels, image.bytes());
      decoder->decode(points, image.crop, kHow, format, out + to_line + slot++ % 200 * image_size);
    };
  };
  std::string paths;
  for (int i = 2; i < count; ++i) paths += std::string(arguments[i]) + '\0';
  FileSet files(paths, 512);
  Scratch record;
  ScanBits scan;
  FilterCache filters;

  Works works;
  const auto checksum = [&](Image& image) { kernels.crc32c(image.file.data(), image.file.size()); };
  works.emplace_back("into the cache", checksum);  // where reading leaves a file
  works.emplace_back("checksum", checksum);
  works.emplace_back("unstuff", [&](Image& image) { scan.assign(kernels, image.header.scan); });
  works.emplace_back("walk", [&](Image& image) {
    decoder->open(kernels, image.bytes()), decoder->find_seek_points(256, image.points);
  });
  works.emplace_back("weights", [&](Image& image) {
    const Crop& c = image.crop;
    filters.get({c.width, c.resized_width, c.left, c.out_width}, kHow, c.flip, true);
    filters.get({c.height, c.resized_height, c.top, c.out_height}, kHow, false, false);
  });
  works.emplace_back("read", [&](Image& image) {
    const int64_t number = image.number, size = image.file.size();
    files.read({number, 0, size}, record.reserve(size));
  });
  const auto nothing = [](auto...) {};
  works.emplace_back("decode", decoding());
  kernels.normalize = [](const uint8_t*, int, const RowValues&, Element, bool, void*) {};
  kernels.blend_rows = [](const RowBlend&, int, uint8_t*) {};
  kernels.blend_and_stream = [](const RowBlend&, int, const ChannelTarget*, int, Element) {};
  works.emplace_back("to resize", decoding());
  kernels.resize_row = [](const Filter&, const uint8_t* const*, int, uint8_t* const*) {};
  kernels.resize_strip = [](const Filter&, const RowStrip&) {};
  works.emplace_back("to colour", decoding());
  kernels.upsample_wide = nothing, kernels.upsample_high = nothing;
  kernels.upsample_both = nothing, kernels.ycbcr_to_rgb = nothing;
  works.emplace_back("to DCT", decoding());
  // The lanes need their blocks cleared, which is otherwise a part of this kernel.
  kernels.inverse_dct = [](const BlockRun* runs, int run_count) {
    if (run_count > 0) std::fill_n(runs->coefficients, runs->count * runs->coefficient_step, 0);
  };
  works.emplace_back("to Huffman", decoding());
  auto times = measure(works, images);

  std::printf("| Stage, %s kernels | Microseconds an image |\n|---|---|\n", kernels.name);
  print("reading from the page cache", times["read"]);
  print("checksum", times["checksum"]);
  print("removing byte stuffing", times["unstuff"]);
  print("Huffman decoding and placing, with header and tables",
        times["to Huffman"] - times["unstuff"] - times["weights"]);
  print("inverse DCT", times["to DCT"] - times["to Huffman"]);
  print("upsampling and colour", times["to colour"] - times["to DCT"]);
  print("resize weights", times["weights"]);
  print("resizing the width", times["to resize"] - times["to colour"]);
  print("resizing the height, normalizing and writing", times["decode"] - times["to resize"]);
  print("**all**", times["read"] + times["checksum"] + times["decode"]);
  print("without an index: walking the scan", times["walk"] - times["unstuff"]);
}
