#include "system/file_set.h"

#include <pthread.h>
#include <unistd.h>

namespace ofpipe {
namespace {

constexpr int64_t kFetchedAtOnce = 32 << 20;

std::atomic<int> reads_under_way{0}, abandonments{0};
[[maybe_unused]] const int forgotten_at_fork =
    pthread_atfork(nullptr, nullptr, [] { reads_under_way = 0; });

}  // namespace

FileSet::Waiting::Waiting() : abandonments_(abandonments) { ++reads_under_way; }

FileSet::Waiting::~Waiting() {
  // A thread that returned into an interpreter that is being torn down could abort the process.
  while (abandonments != abandonments_) pause();
  --reads_under_way;
}

int FileSet::read(FileSpan span, uint8_t* out) {
  if (span.length == 0) return 0;
  const Waiting waiting;
  return ahead_->read(span, out);
}

bool FileSet::abandon_reads() {
  if (reads_under_way == 0) return false;
  ++abandonments;
  return true;
}

int FileSet::Reads::read(size_t i, uint8_t* out) {
  if (spans_[i].length > 0 && files_->ahead_->is_slow()) {
    try {
      fetch_from(i);
    } catch (const std::bad_alloc&) {  // then each is read in its turn
    }
  }
  return files_->read(spans_[i], out);
}

void FileSet::Reads::fetch_from(size_t first) {
  const std::lock_guard lock(mutex_);
  if (first < fetched_) return;
  fetched_ = first;
  for (int64_t bytes = 0; fetched_ < spans_.size() && bytes < kFetchedAtOnce; ++fetched_) {
    bytes += spans_[fetched_].length;
  }
  std::vector<FileSpan> spans(spans_.begin() + first, spans_.begin() + fetched_);
  previous_ = std::move(current_);
  current_ = std::make_unique<ReadAhead::Hold>(files_->ahead_, spans);
  files_->ahead_->fetch(std::move(spans), /*urgent=*/true);
}

}  // namespace ofpipe
