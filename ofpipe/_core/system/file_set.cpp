#include "system/file_set.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace ofpipe {
namespace {

constexpr int kClosed = -1;

std::atomic<int> open_count{0};

int read_fully(int descriptor, int64_t offset, size_t length, uint8_t* out) {
  while (length > 0) {
    const ssize_t got = pread(descriptor, out, length, offset);
    if (got == 0) return FileSet::kEndOfFile;
    if (got < 0 && errno != EINTR) return errno;
    if (got > 0) out += got, offset += got, length -= got;
  }
  return 0;
}

}  // namespace

FileSet::FileSet(std::vector<std::string> paths, int open_limit)
    : paths_(std::move(paths)), descriptors_(paths_.size()), open_limit_(open_limit) {
  for (auto& descriptor : descriptors_) descriptor = kClosed;
}

FileSet::~FileSet() {
  for (const auto& descriptor : descriptors_) {
    if (descriptor != kClosed) close(descriptor), --open_count;
  }
}

int FileSet::read(size_t file, int64_t offset, size_t length, uint8_t* out) {
  if (length == 0) return 0;
  int descriptor = descriptors_[file];
  if (descriptor != kClosed) return read_fully(descriptor, offset, length, out);
  descriptor = open(paths_[file].c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int error = read_fully(descriptor, offset, length, out);
  if (!keep_open(file, descriptor)) close(descriptor);
  return error;
}

bool FileSet::keep_open(size_t file, int descriptor) {
  int closed = kClosed;
  if (++open_count <= open_limit_ &&
      descriptors_[file].compare_exchange_strong(closed, descriptor)) {
    return true;
  }
  --open_count;
  return false;
}

}  // namespace ofpipe
