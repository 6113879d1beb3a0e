// Positional reads from many files, by many threads.
//
// Not memory mapping: touching a mapped file that someone has truncated kills the process.
#pragma once

#include <atomic>
#include <cstdint>
#include <shared_mutex>
#include <string>
#include <tuple>
#include <vector>

namespace ofpipe {

constexpr int kEndOfFile = -1;

struct FileSpan {
  int64_t file, offset, length;

  int64_t end() const { return offset + length; }
  bool operator<(const FileSpan& other) const {
    return std::tie(file, offset, length) < std::tie(other.file, other.offset, other.length);
  }
};

// For files that are stored in pages, each with a path of its own.
struct Paging {
  int64_t page_size = 0;            // 0 for whole files
  std::vector<size_t> first_pages;  // of each file, then the number of pages
  // For files that are a sample each: what comes before each path. None of them is kept open, so a
  // read sees the file that has the name now.
  std::string folder = {};
};

class Descriptors {
 public:
  // Each of the `paths` ends in a zero byte.
  //
  // Of the `allowed` descriptors of this process, all sets together keep at most an eighth open,
  // and none that they get once half are in use. Other files are opened for each read.
  // Reads are uniformly random, so replacing an open file by another would gain nothing.
  Descriptors(std::string paths, int allowed, Paging paging);
  Descriptors(const Descriptors&) = delete;
  ~Descriptors();

  size_t file_count() const;
  int allowed() const { return allowed_; }

  // 0, kEndOfFile or an errno.
  int read(FileSpan span, uint8_t* out);

 private:
  int read_path(size_t path, int64_t offset, size_t length, uint8_t* out);
  int open_and_read(size_t path, int64_t offset, size_t length, uint8_t* out);
  bool keep_open(size_t path, int descriptor);

  std::string paths_;
  std::vector<size_t> path_starts_;
  std::vector<std::atomic<int>> descriptors_;
  int allowed_;
  Paging paging_;
  std::shared_mutex opening_;
};

}  // namespace ofpipe
