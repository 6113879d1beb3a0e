// A file with several scans decodes to the same pixels as its rewrite in one baseline scan.
#include "harness.h"
#include "jpeg/baseline_writer.h"
#include "jpeg/coefficient_rows.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kMostScans = 64;
  Choices choose(data, size);
  const auto seed = choose.bytes(kRequestBytes), contents = choose.rest();
  const Bytes file = bytes_of(contents);
  const auto open = [&](const Kernels& kernels, bool is_checked) {
    return decoder().open_progressive(kernels, file, kMostScans, is_checked);
  };
  const auto rewritten = as_baseline(portable_kernels(), file, kMostScans);
  if (!open(portable_kernels(), false) || !is_small(decoder().header())) return 0;
  const Status whole = decoder().check_progressive();
  check(whole == Status::kOk || !rewritten, "a damaged file is not rewritten");
  check(whole != Status::kOk || check_scans(portable_kernels(), file, kMostScans) == Status::kOk,
        "both checks pass a whole file");

  const AnyCrop request(seed, decoder().header());
  const Crop& crop = request.crop;
  const auto decode = [&](bool is_checked) {
    return at_every_level([&](const Kernels& kernels) {
      std::vector<uint8_t> out(request.format.pixel_size() * crop.out_width * crop.out_height);
      open(kernels, is_checked);
      const Status status =
          decoder().decode({}, crop, request.resampling, request.format, out.data());
      check(is_checked || (status == Status::kOk) == (whole == Status::kOk),
            "every window meets a fault, wherever that lies");
      return status == Status::kOk ? out : std::vector<uint8_t>();
    });
  };
  const auto pixels = decode(false), without_the_rest = decode(true);
  if (!rewritten) return 0;
  check(without_the_rest == pixels, "what lies below the window changes no pixel");

  std::vector<uint64_t> points;
  check(decoder().open(portable_kernels(), bytes_of(*rewritten)), "the rewrite is baseline");
  const Status walked = decoder().find_seek_points(64, points);
  check(walked == Status::kOk || walked == Status::kUnsupported, "the rewrite is whole");
  if (walked != Status::kOk) return 0;
  check(request.decode(bytes_of(*rewritten), bytes_of(points)) == pixels,
        "the rewrite changes no pixel");
  return 0;
}
