// For ThreadSanitizer: several callers share one pool and one set of files, on a fast disk and on
// a slow one.  threads FILE...
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"
#include "system/file_set.h"
#include "system/thread_pool.h"

using namespace ofpipe;
using namespace ofpipe::fuzz;

namespace {

std::atomic<int> read_microseconds{0};

uint32_t read_and_decode(FileSet::Reads& reads, size_t file, int64_t size) {
  thread_local const auto own = std::make_unique<Decoder>();
  const Kernels& kernels = *kernel_levels().back();
  std::vector<uint8_t> bytes(size), out(24 * 24 * 3);
  check(reads.read(file, bytes.data()) == 0, "the file is read");
  Header header;
  std::vector<uint64_t> points;
  if (parse_header(bytes_of(bytes), header) && own->open(kernels, bytes_of(bytes)) &&
      own->find_seek_points(64, points) == Status::kOk) {
    own->decode(bytes_of(points), {0, 0, header.width, header.height, 24, 24, 0, 0, 24, 24, 0, 1},
                {Interpolation::kBilinear, true, HeightFirst::kIfShrunk}, {}, out.data());
  }
  return kernels.crc32c(out.data(), out.size());
}

}  // namespace

// The linker sends the core's reads here.
extern "C" ssize_t __real_pread(int file, void* out, size_t size, off_t offset);
extern "C" ssize_t __wrap_pread(int file, void* out, size_t size, off_t offset) {
  if (const int wait = read_microseconds) usleep(wait);
  return __real_pread(file, out, size, offset);
}

int main(int count, char** arguments) {
  const std::vector<std::string> paths(arguments + 1, arguments + count);
  std::string joined;
  for (const std::string& path : paths) joined += path + '\0';
  std::vector<int64_t> sizes;
  std::vector<uint32_t> expected;
  std::vector<FileSpan> wholes;
  for (size_t i = 0; i < paths.size(); ++i) {
    struct stat status = {};
    stat(paths[i].c_str(), &status);
    sizes.push_back(status.st_size);
    wholes.push_back({static_cast<int64_t>(i), 0, sizes[i]});
  }
  FileSet alone(joined, 0);
  FileSet::Reads in_turn(&alone, wholes);
  for (size_t i = 0; i < paths.size(); ++i)
    expected.push_back(read_and_decode(in_turn, i, sizes[i]));
  for (int round = 0; round < 12; ++round) {
    const bool is_slow = round >= 6;
    read_microseconds = is_slow ? 3000 : 0;
    FileSet files(joined, round % 3 ? 64 : 1024);
    if (round % 2) files.ahead()->keep(0, sizes[0]);
    ThreadPool pool(1 + round % 6);
    const auto call = [&](size_t caller) {
      for (const size_t tasks : {paths.size(), size_t{0}, size_t{1}, caller + 2}) {
        std::vector<uint32_t> results(tasks);
        std::vector<FileSpan> spans;  // those past `tasks` are let go of while they are read
        for (size_t i = caller; i < paths.size(); i += 2) {
          const int64_t file = i;
          spans.insert(spans.end(), {{file, 0, sizes[i]}, {file, 0, sizes[i] / 2}});
        }
        const ReadAhead::Hold hold(files.ahead(), spans);
        files.ahead()->fetch(spans, caller == 0);
        FileSet::Reads reads(&files, wholes);
        pool.for_each(
            tasks, [&](size_t i) { results[i] = read_and_decode(reads, i, sizes[i]); },
            (caller + tasks) % 2);
        check(std::equal(results.begin(), results.end(), expected.begin()),
              "threads change no pixel");
      }
    };
    std::thread callers[] = {std::thread(call, 0), std::thread(call, 1), std::thread(call, 2)};
    for (std::thread& caller : callers) caller.join();
    check(!is_slow || files.ahead()->is_slow(), "a slow disk is noticed");
  }
  std::printf("%zu files gave the same on every pool\n", paths.size());
}
