#include "system/file_set.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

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

FileSet::FileSet(std::vector<std::string> paths, int allowed)
    : paths_(std::move(paths)), descriptors_(paths_.size()), allowed_(allowed) {
  for (auto& descriptor : descriptors_) descriptor = kClosed;
}

FileSet::~FileSet() {
  for (const auto& descriptor : descriptors_) {
    if (descriptor != kClosed) close(descriptor), --open_count;
  }
}

int FileSet::read(size_t file, int64_t offset, size_t length, uint8_t* out) {
  if (length == 0) return 0;
  if (const int kept = descriptors_[file]; kept != kClosed) {
    // After an error the file is opened anew: on NFS a descriptor can stay stale for good.
    if (const int error = read_fully(kept, offset, length, out); error <= 0) return error;
  }
  {
    const std::shared_lock together(opening_);
    const int error = open_and_read(file, offset, length, out);
    if (error != EMFILE && error != ENFILE) return error;
  }
  const std::lock_guard alone(opening_);  // our other threads may have held the last free ones
  return open_and_read(file, offset, length, out);
}

int FileSet::open_and_read(size_t file, int64_t offset, size_t length, uint8_t* out) {
  const int descriptor = open(paths_[file].c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int error = read_fully(descriptor, offset, length, out);
  if (error != 0 || !keep_open(file, descriptor)) close(descriptor);
  return error;
}

bool FileSet::keep_open(size_t file, int descriptor) {
  int closed = kClosed;
  // A new descriptor gets the lowest free number, so all below it are in use.
  if (++open_count <= allowed_ / 8 && descriptor < allowed_ / 2 &&
      descriptors_[file].compare_exchange_strong(closed, descriptor)) {
    return true;
  }
  --open_count;
  return false;
}

}  // namespace ofpipe
