// Positional reads from many files, by many threads.
//
// Not memory mapping: touching a mapped file that someone has truncated kills the process.
#pragma once

#include <atomic>
#include <cstdint>
#include <shared_mutex>
#include <string>
#include <vector>

namespace ofpipe {

class FileSet {
 public:
  static constexpr int kEndOfFile = -1;

  // Of the `allowed` descriptors of this process, all sets together keep at most an eighth open,
  // and none that they get once half are in use. Other files are opened for each read.
  // Reads are uniformly random, so replacing an open file by another would gain nothing.
  FileSet(std::vector<std::string> paths, int allowed);
  FileSet(const FileSet&) = delete;
  ~FileSet();

  size_t size() const { return paths_.size(); }

  // 0, kEndOfFile or an errno.
  int read(size_t file, int64_t offset, size_t length, uint8_t* out);

 private:
  int open_and_read(size_t file, int64_t offset, size_t length, uint8_t* out);
  bool keep_open(size_t file, int descriptor);

  std::vector<std::string> paths_;
  std::vector<std::atomic<int>> descriptors_;
  int allowed_;
  std::shared_mutex opening_;
};

}  // namespace ofpipe
