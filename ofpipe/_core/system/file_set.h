// Positional reads from many files, by many threads.
//
// Not memory mapping: touching a mapped file that someone has truncated kills the process.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace ofpipe {

class FileSet {
 public:
  static constexpr int kEndOfFile = -1;

  // All sets together keep at most `open_limit` files open; the rest are opened for each read.
  // Reads are uniformly random, so replacing an open file by another would gain nothing.
  FileSet(std::vector<std::string> paths, int open_limit);
  FileSet(const FileSet&) = delete;
  ~FileSet();

  size_t size() const { return paths_.size(); }

  // 0, kEndOfFile or an errno.
  int read(size_t file, int64_t offset, size_t length, uint8_t* out);

 private:
  bool keep_open(size_t file, int descriptor);

  std::vector<std::string> paths_;
  std::vector<std::atomic<int>> descriptors_;
  int open_limit_;
};

}  // namespace ofpipe
