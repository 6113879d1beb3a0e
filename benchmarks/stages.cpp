// Time per stage of the native core, for benchmarks/stages.py:  stages PLAN FILE...
//
// PLAN holds a Crop for each file. A kernel's time is what decoding saves when that kernel does
// nothing. Each image's quickest run counts, which leaves out most of a busy machine's noise.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <iterator>

#include "decoder.h"

using namespace ofpipe;

namespace {

constexpr int kRounds = 7;

std::vector<uint8_t> read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Image {
  std::vector<uint8_t> file;
  Header header;
  std::vector<uint64_t> points;
  Crop crop;
};

struct Variant {
  const char* name;
  std::function<void(Image&)> run;
  std::vector<double> best = {};

  double mean() const {
    double sum = 0;
    for (const double time : best) sum += time;
    return sum / best.size();
  }
};

void measure(std::vector<Variant>& variants, std::vector<Image>& images) {
  for (int round = 0; round < kRounds; ++round) {
    for (Variant& variant : variants) {
      variant.best.resize(images.size(), 1e30);
      for (size_t i = 0; i < images.size(); ++i) {
        const auto start = std::chrono::steady_clock::now();
        variant.run(images[i]);
        const std::chrono::duration<double, std::micro> time =
            std::chrono::steady_clock::now() - start;
        variant.best[i] = std::min(variant.best[i], time.count());
      }
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  Kernels kernels = avx2_kernels() ? *avx2_kernels() : portable_kernels();
  const auto decoder = std::make_unique<Decoder>();
  const std::vector<uint8_t> plan = read_file(arguments[1]);
  std::vector<Image> images;
  images.reserve(count);
  for (int i = 2; i < count; ++i) {
    Image& image = images.emplace_back();
    image.file = read_file(arguments[i]);
    image.crop = load<Crop>(&plan.at((i - 2) * sizeof(Crop)));
    if (!parse_header({image.file.data(), image.file.size()}, image.header) ||
        !decoder->open(kernels, {image.file.data(), image.file.size()}) ||
        decoder->survey(256, image.points) != Status::kOk) {
      images.pop_back();
    }
  }
  if (images.empty()) return std::puts("none of these is a baseline JPEG"), 1;

  const PixelFormat format = {Color::kRgb, Element::kFloat32, false, {1, 1, 1}, {}, true};
  const size_t image_size =
      images[0].crop.out_width * images[0].crop.out_height * format.pixel_size();
  Scratch batches;
  uint8_t* const out =
      batches.reserve(200 * image_size + 64);  // as in a loader, too large for the cache
  const size_t to_line = -reinterpret_cast<uintptr_t>(out) % 64;
  size_t slot = 0;
  const auto decoding = [&] {
    return [&, kernels](Image& image) {
      const Bytes points = {reinterpret_cast<const uint8_t*>(image.points.data()),
                            8 * image.points.size()};
      decoder->open(kernels, {image.file.data(), image.file.size()});
      decoder->decode(points, image.crop, {Interpolation::kBilinear, true, true}, format,
                      out + to_line + slot++ % 200 * image_size);
    };
  };
  const auto nothing = [](auto...) {};
  const auto crc32c = kernels.crc32c;
  ScanBits scan;
  FilterBuilder filters;

  // Each of the first five leaves out the stage that the one before it is named for.
  std::vector<Variant> variants = {{"normalize and write", decoding()}};
  kernels.normalize = [](const uint8_t*, int, const Affine&, Element, bool, void*) {};
  variants.push_back({"resize", decoding()});
  kernels.resize_row = [](const Filter&, const uint8_t* const*, int, uint8_t* const*) {};
  kernels.blend_rows = nothing;
  variants.push_back({"upsampling and colour", decoding()});
  kernels.upsample_wide = nothing, kernels.upsample_high = nothing;
  kernels.upsample_both = nothing, kernels.ycbcr_to_rgb = nothing;
  variants.push_back({"inverse DCT", decoding()});
  kernels.inverse_dct = [](const BlockRun&) {};
  variants.push_back({"Huffman decoding, with header and tables", decoding()});
  variants.push_back(
      {"removing byte stuffing", [&](Image& image) { scan.assign(kernels, image.header.scan); }});
  variants.push_back(
      {"resize weights", [&](Image& image) {
         const Crop& c = image.crop;
         const Resampling how = {Interpolation::kBilinear, true, true};
         filters.build({c.width, c.resized_width, c.left, c.out_width}, how, c.flip, true);
         filters.build({c.height, c.resized_height, c.top, c.out_height}, how, false, false);
       }});
  variants.push_back(
      {"checksum", [&](Image& image) { crc32c(image.file.data(), image.file.size()); }});
  variants.push_back({"without an index: walking the scan", [&](Image& image) {
                        decoder->open(kernels, {image.file.data(), image.file.size()});
                        decoder->survey(256, image.points);
                      }});
  measure(variants, images);

  std::printf("| Stage, %s kernels | Microseconds an image |\n|---|---|\n", kernels.name);
  const auto print = [&](size_t i, double less) {
    std::printf("| %s | %.0f |\n", variants[i].name, variants[i].mean() - less);
  };
  print(7, 0), print(5, 0), print(4, variants[5].mean() + variants[6].mean());
  for (const size_t i : {3, 2}) print(i, variants[i + 1].mean());
  print(6, 0);
  for (const size_t i : {1, 0}) print(i, variants[i + 1].mean());
  std::printf("| **all** | **%.0f** |\n", variants[0].mean() + variants[7].mean());
  print(8, 0);
}
