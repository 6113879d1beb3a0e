// The CUDA kernels as host C++. With true seek points they give the CPU's bytes; with points that
// lie, or a scan that nobody has checked, they stay within their buffers.
#include <random>
#include <thread>

#include "any_program.h"
#include "augment/augmenter.h"
#include "cuda/on_host.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

namespace {

// Above 1, for ThreadSanitizer, the file is also packed twice at once.
const char* const kOnHost = std::getenv("OFPIPE_CUDA_ON_HOST");
const int kBlockSize = kOnHost ? std::atoi(kOnHost) : 1;

struct View {
  AnyCrop request;
  std::vector<Operation> program;
  Size size;

  View(const std::vector<uint8_t>& seed, const Header& header) : request(seed, header) {
    Choices choose(seed.data(), seed.size() - 2 * kRequestBytes);
    request.resampling.reducing_gap = 0;
    size = {request.crop.out_width, request.crop.out_height};
    if (choose.below(2)) return;
    program = any_program(choose, size, 0, Operation::kErase);
    program.resize(std::min<size_t>(program.size(), 1 + choose.below(3)));
    size = {request.crop.out_width, request.crop.out_height};
    if (!whole(program).fits(size)) program.clear();
    request.format.color = Color::kRgb, request.format.element = Element::kUint8;
    request.format.channels_last = false;
  }

  std::vector<uint8_t> on_cpu(Bytes file, Bytes points) const {
    static Augmenter augmenter;
    const std::vector<uint8_t> plain = request.decode(file, points);
    if (program.empty() || plain.empty()) return plain;
    const Tile tile = augmenter.start({request.crop.out_width, request.crop.out_height});
    std::copy(plain.begin(), plain.end(), tile.samples);
    const Tile result = augmenter.run(portable_kernels(), whole(program));
    return {result.samples, result.samples + 3 * result.area()};
  }
};

using Images = std::vector<std::vector<uint8_t>>;

struct alignas(16) Piece {
  uint8_t bytes[16];
};

// An image for each view, or none. Each buffer is an allocation of exact size.
Images by_kernels(Bytes file, Bytes points, const std::vector<View>& views) {
  const size_t samples = kBlockSize > 1 ? 2 : 1;
  Images images[2];
  std::vector<cuda::Order> orders[2];
  size_t room = cuda::Packer::room_for_jobs(samples, views.size());
  for (size_t i = 0; i < samples; ++i) {
    for (const auto& [request, program, size] : views) {
      uint8_t* const out = images[i].emplace_back(size.area() * request.format.pixel_size()).data();
      orders[i].push_back({request.crop, request.resampling, &request.format, whole(program), out});
    }
    room += cuda::Packer::room_for(file.size, points.size / 8, {orders[i].data(), views.size()});
  }
  std::vector<Piece> staged(ceil_div(room, sizeof(Piece)));
  std::memset(staged.data(), 0xA5, room);
  cuda::Packer packer(staged.data()->bytes, room, samples, views.size());
  const auto add = [&](size_t i) {
    return packer.add(portable_kernels(), i, file, points, {orders[i].data(), views.size()});
  };
  std::thread other = samples > 1 ? std::thread(add, 1) : std::thread();
  const bool is_taken = add(0);
  if (other.joinable()) other.join();
  if (!is_taken) return {};

  const std::vector<Piece> packed(staged.begin(),
                                  staged.begin() + packer.packed_size() / sizeof(Piece));
  std::vector<cuda::Coefficients> coefficients(packer.demand().blocks);
  std::vector<Piece> work(packer.demand().work_bytes / sizeof(Piece), Piece{{7, 200, 31}});
  std::vector<int32_t> faults(samples);
  const cuda::Batch batch = {
      packed.data()->bytes, coefficients.data(),           work.data()->bytes,
      faults.data(),        static_cast<int64_t>(samples), static_cast<int64_t>(views.size())};
  for (const cuda::Launch& launch : packer.launches()) cuda::run_on_host(launch, batch, kBlockSize);
  return faults[0] ? Images() : images[0];
}

bool has_baseline_tables(const Header& header) {
  return std::all_of(header.components, header.components + header.component_count,
                     [](const Component& c) { return c.dc_slot % 4 < 2 && c.ac_slot % 4 < 2; });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Choices choose(data, size);
  const auto seed = choose.bytes(44), file = choose.rest();
  std::seed_seq sequence(seed.begin(), seed.end());
  std::mt19937 random(sequence);
  Header header;
  if (!parse_header(bytes_of(file), header) || !is_small(header)) return 0;

  std::vector<uint64_t> points = {0};
  const bool is_walked = decoder().open(portable_kernels(), bytes_of(file)) &&
                         decoder().find_seek_points(1 + random() % 300, points) == Status::kOk;
  const bool lies = random() % 4 == 0 && !points.empty();
  if (lies) {
    if (random() % 4 == 0) points.resize(1 + random() % 80, points.back());
    points[random() % points.size()] ^= uint64_t{1} << random() % (random() % 2 ? 8 : 64);
  }
  if (!is_walked && !points.empty()) {  // evenly spread, so that the packer lets them pass
    for (size_t i = 0; i < points.size(); ++i) points[i] = i * 7 * header.scan.size / points.size();
  }

  std::vector<View> views;
  for (int count = 1 + random() % 2; count > 0; --count) {
    std::vector<uint8_t> choices(512);
    for (uint8_t& choice : choices) choice = static_cast<uint8_t>(random());
    views.emplace_back(choices, header);
  }
  const auto images = by_kernels(bytes_of(file), bytes_of(points), views);
  if (!is_walked || lies) return 0;
  check(!images.empty() || !has_baseline_tables(header), "the kernels take what the CPU takes");
  for (size_t i = 0; i < images.size(); ++i) {
    check(images[i] == views[i].on_cpu(bytes_of(file), bytes_of(points)), "the CPU's bytes");
  }
  return 0;
}
