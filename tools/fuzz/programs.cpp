// Any program that the core accepts, on any image, then erased and mixed into any format.
#include <algorithm>

#include "any_program.h"
#include "augment/augmenter.h"
#include "augment/finisher.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Augmenter augmenter;
  static Finisher finisher;
  Choices choose(data, size - std::min<size_t>(size, 44));  // the seeds end in zeros
  const Size start = {1 + choose.below(150), 1 + choose.below(40)};
  std::vector<uint8_t> pixels(3 * start.area());
  for (size_t i = 0; i < pixels.size() && size > 0; ++i) pixels[i] = data[size - 1 - i % size];

  Size end = start;
  const auto program = any_program(choose, end, 0, Operation::kErase);
  const auto run = [&](Program part) {
    return at_every_level([&](const Kernels& kernels) {
      std::copy(pixels.begin(), pixels.end(), augmenter.start(start).samples);
      const Tile result = augmenter.run(kernels, part);
      return std::vector<uint8_t>(result.samples, result.samples + 3 * result.area());
    });
  };
  // Each by itself too, since one operation can wipe out what another has got wrong.
  for (const Operation& operation : program) run({&operation, &operation + 1});
  std::vector<uint8_t> own = run(whole(program)), other(own.rbegin(), own.rend());

  const std::vector<Operation> erasures[2] = {any_program(choose, end, Operation::kErase, 1),
                                              any_program(choose, end, Operation::kErase, 1)};
  std::vector<float> quantiles(Finisher::kQuantiles);
  for (size_t i = 0; i < quantiles.size(); ++i) quantiles[i] = static_cast<float>(i) / 1000 - 4;
  Mixture mixture = {choose.below(2) ? 1 : choose.below(256) / 255.0, choose.below(end.width),
                     choose.below(end.height)};
  mixture.width = choose.below(end.width - mixture.x + 1);
  mixture.height = choose.below(end.height - mixture.y + 1);
  const PixelFormat format = {{Color::kRgb, static_cast<Element>(choose.below(4)),
                               choose.below(2) == 0, choose.below(2) == 0},
                              some_normalization(choose.below(2) == 0)};
  at_every_level([&](const Kernels& kernels) {
    std::vector<uint8_t> out(end.area() * format.pixel_size());
    finisher.write(kernels, format, quantiles.data(), {{end, own.data()}, whole(erasures[0])},
                   {{end, other.data()}, whole(erasures[1])}, mixture, out.data());
    return out;
  });
  return 0;
}
