// Numbered files. On a fast disk whoever wants a span reads it; on a slow one others read ahead.
#pragma once

#include "system/read_ahead.h"

namespace ofpipe {

class FileSet {
 public:
  // The reads of one call, which its threads make roughly in order.
  class Reads {
   public:
    Reads(FileSet* files, std::vector<FileSpan> spans) : files_(files), spans_(std::move(spans)) {}

    // Once the storage has proved slow, this also starts the reads that follow.
    int read(size_t i, uint8_t* out);

   private:
    void fetch_from(size_t first);

    FileSet* files_;
    std::vector<FileSpan> spans_;
    std::mutex mutex_;
    size_t fetched_ = 0;
    std::unique_ptr<ReadAhead::Hold> previous_, current_;
  };

  // Lives while a thread may be waiting for storage. Once reads are abandoned, it never ends.
  class Waiting {
   public:
    Waiting();
    Waiting(const Waiting&) = delete;
    ~Waiting();

   private:
    int abandonments_;
  };

  // The arguments are those of Descriptors.
  FileSet(std::string paths, int allowed, Paging paging = {})
      : ahead_(std::make_shared<ReadAhead>(std::move(paths), allowed, std::move(paging))) {}
  FileSet(const FileSet&) = delete;
  ~FileSet() { ahead_->close(); }

  size_t size() const { return ahead_->file_count(); }
  const std::shared_ptr<ReadAhead>& ahead() const { return ahead_; }

  // 0, kEndOfFile or an errno.
  int read(FileSpan span, uint8_t* out);

  // For the interpreter's exit. True if reads are under way; they will then never return.
  static bool abandon_reads();

 private:
  std::shared_ptr<ReadAhead> ahead_;
};

}  // namespace ofpipe
