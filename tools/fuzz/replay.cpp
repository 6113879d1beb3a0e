// Runs a fuzz target without libFuzzer:  TARGET MUTATIONS FILE...
//
// Each file runs as it is, then with MUTATIONS seeded changes. The printed digest is the same on
// every processor and compiler.
#include <fstream>
#include <iterator>
#include <random>

#include "harness.h"

int main(int count, char** arguments) {
  const int mutations = std::atoi(arguments[1]);
  for (int i = 2; i < count; ++i) {
    std::ifstream stream(arguments[i], std::ios::binary);
    const std::vector<uint8_t> original = {std::istreambuf_iterator<char>(stream), {}};
    std::mt19937 random(i);
    for (int round = 0; round <= mutations && !original.empty(); ++round) {
      std::vector<uint8_t> input = original;
      if (round > 0) {
        if (round % 8 == 0) input.resize(1 + random() % input.size());
        for (int changes = round % 4; changes > 0; --changes) {
          const size_t at = random() % input.size();
          input[at] = static_cast<uint8_t>(random() % 4 ? input[at] ^ 1 << random() % 8 : 0xFF);
        }
        for (size_t back = 1; back <= 44 && back <= input.size(); ++back) {  // the target's choices
          input[input.size() - back] = static_cast<uint8_t>(random());
        }
      }
      const std::vector<uint8_t> exact = input;
      LLVMFuzzerTestOneInput(exact.data(), exact.size());
    }
  }
  std::printf("%zu outputs compared, digest %08x\n", ofpipe::fuzz::outputs_compared,
              ofpipe::fuzz::digest);
  ofpipe::fuzz::check(ofpipe::fuzz::outputs_compared > 0, "some input got as far as an output");
}
