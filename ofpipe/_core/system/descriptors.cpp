#include "system/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <mutex>

namespace ofpipe {
namespace {

constexpr int kClosed = -1;

std::atomic<int> open_count{0};

int read_fully(int descriptor, int64_t offset, size_t length, uint8_t* out) {
  while (length > 0) {
    const ssize_t got = pread(descriptor, out, length, offset);
    if (got == 0) return kEndOfFile;
    if (got < 0 && errno != EINTR) return errno;
    if (got > 0) out += got, offset += got, length -= got;
  }
  return 0;
}

std::vector<size_t> starts_of(const std::string& paths) {
  std::vector<size_t> starts;
  starts.reserve(std::count(paths.begin(), paths.end(), '\0'));
  for (size_t start = 0, end; (end = paths.find('\0', start)) != paths.npos; start = end + 1) {
    starts.push_back(start);
  }
  return starts;
}

int read_once(const char* name, int flags, int64_t offset, size_t length, uint8_t* out) {
  const int descriptor = open(name, O_RDONLY | O_CLOEXEC | flags);
  if (descriptor < 0) return errno;
  const int error = read_fully(descriptor, offset, length, out);
  close(descriptor);
  return error;
}

}  // namespace

Descriptors::Descriptors(std::string paths, int allowed, Paging paging)
    : paths_(std::move(paths)),
      path_starts_(starts_of(paths_)),
      descriptors_(path_starts_.size()),
      allowed_(allowed),
      paging_(std::move(paging)) {
  for (auto& descriptor : descriptors_) descriptor = kClosed;
}

Descriptors::~Descriptors() {
  for (const auto& descriptor : descriptors_) {
    if (descriptor != kClosed) close(descriptor), --open_count;
  }
}

size_t Descriptors::file_count() const {
  return paging_.page_size ? paging_.first_pages.size() - 1 : path_starts_.size();
}

int Descriptors::read(FileSpan span, uint8_t* out) {
  const int64_t size = paging_.page_size;
  if (size == 0) return read_path(span.file, span.offset, span.length, out);
  for (int64_t at = span.offset; at < span.end();) {
    const size_t page = paging_.first_pages[span.file] + at / size;
    if (page >= paging_.first_pages[span.file + 1]) return kEndOfFile;
    const int64_t length = std::min(span.end() - at, size - at % size);
    if (const int error = read_path(page, at % size, length, out)) return error;
    at += length, out += length;
  }
  return 0;
}

int Descriptors::read_path(size_t path, int64_t offset, size_t length, uint8_t* out) {
  if (const int kept = descriptors_[path]; kept != kClosed) {
    // After an error the file is opened anew: on NFS a descriptor can stay stale for good.
    if (const int error = read_fully(kept, offset, length, out); error <= 0) return error;
  }
  {
    const std::shared_lock together(opening_);
    const int error = open_and_read(path, offset, length, out);
    if (error != EMFILE && error != ENFILE) return error;
  }
  const std::lock_guard alone(opening_);  // our other threads may have held the last free ones
  return open_and_read(path, offset, length, out);
}

int Descriptors::open_and_read(size_t path, int64_t offset, size_t length, uint8_t* out) {
  const char* name = &paths_[path_starts_[path]];
  if (!paging_.folder.empty()) {
    char joined[PATH_MAX];
    if (snprintf(joined, PATH_MAX, "%s%s", paging_.folder.c_str(), name) >= PATH_MAX) {
      return ENAMETOOLONG;
    }
    // A pipe in an image's place would wait for a writer for ever. A file that is leased or
    // offline answers EAGAIN, and is worth waiting for.
    const int error = read_once(joined, O_NONBLOCK, offset, length, out);
    return error == EAGAIN ? read_once(joined, 0, offset, length, out) : error;
  }
  const int descriptor = open(name, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int error = read_fully(descriptor, offset, length, out);
  if (error != 0 || !keep_open(path, descriptor)) close(descriptor);
  return error;
}

bool Descriptors::keep_open(size_t path, int descriptor) {
  int closed = kClosed;
  // A new descriptor gets the lowest free number, so all below it are in use.
  if (++open_count <= allowed_ / 8 && descriptor < allowed_ / 2 &&
      descriptors_[path].compare_exchange_strong(closed, descriptor)) {
    return true;
  }
  --open_count;
  return false;
}

}  // namespace ofpipe
