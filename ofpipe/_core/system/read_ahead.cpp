#include "system/read_ahead.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <thread>

namespace ofpipe {
namespace {

constexpr int64_t kFewestThreads = 8, kMostThreads = 256;
constexpr std::chrono::seconds kIdleLife(2);
constexpr int64_t kBridgedGap = 64 << 10, kLongestJoined = 1 << 20;
// Neighbours are read into spare memory, and then parted so that each can be freed by itself.
constexpr int64_t kMostSpareBytes = 16 << 20;

bool can_join(FileSpan first, FileSpan next) {
  return first.file == next.file && next.offset <= first.end() + kBridgedGap &&
         std::max(first.end(), next.end()) - first.offset <= kLongestJoined;
}

}  // namespace

ReadAhead::Hold::Hold(std::shared_ptr<ReadAhead> owner, const std::vector<FileSpan>& spans)
    : owner_(std::move(owner)), process_(getpid()) {
  pieces_.reserve(spans.size());
  const std::lock_guard lock(owner_->mutex_);
  for (const FileSpan& span : spans) {
    if (span.length > 0) pieces_.push_back(owner_->hold(owner_->covering(span)));
  }
}

ReadAhead::Hold::~Hold() {
  // In a forked child the lock may belong to a thread that is gone. The owner keeps the pieces.
  if (getpid() != process_) return;
  const std::lock_guard lock(owner_->mutex_);
  for (const auto& piece : pieces_) {
    if (--piece->holders == 0) owner_->pieces_.erase(piece->span);
  }
}

bool ReadAhead::Hold::wait(std::chrono::duration<double> most) {
  std::unique_lock lock(owner_->mutex_);
  return owner_->bytes_arrived_.wait_for(lock, most, [&] {
    while (arrived_ < pieces_.size() && pieces_[arrived_]->state != State::kOnItsWay) ++arrived_;
    return arrived_ == pieces_.size();
  });
}

void ReadAhead::keep(int64_t file, int64_t size) {
  const std::lock_guard lock(mutex_);
  if (size > 0 && kept_sizes_.emplace(file, size).second) hold({file, 0, size});
}

void ReadAhead::fetch(std::vector<FileSpan> spans, bool urgent) {
  std::sort(spans.begin(), spans.end());
  const std::lock_guard lock(mutex_);
  std::deque<Request> added;
  for (const FileSpan& wanted : spans) {
    const auto piece = find(covering(wanted));
    if (!piece || piece->state != State::kIdle) continue;
    if (!added.empty() && added.back().pieces.back().lock() == piece) continue;
    const FileSpan span = piece->span;
    if (added.empty() || !can_join(added.back().span, span)) added.push_back({span, {}});
    FileSpan& joined = added.back().span;
    joined.length = std::max(joined.end(), span.end()) - joined.offset;
    added.back().pieces.push_back(piece);
  }
  requests_.insert(urgent ? requests_.begin() : requests_.end(), added.begin(), added.end());
  // Only now that nothing can throw, or a piece could be on its way for good.
  for (const Request& request : added) {
    for (const auto& piece : request.pieces) begin(*piece.lock());
    work_arrived_.notify_one();
  }
  add_threads();
}

int ReadAhead::read(FileSpan span, uint8_t* out) {
  std::unique_lock lock(mutex_);
  const auto piece = find(covering(span));
  if (piece && piece->state == State::kIdle && kept_sizes_.count(span.file) && begin(*piece)) {
    lock.unlock();
    const int error = read_now(piece->span, piece->bytes.get());
    lock.lock();
    piece->state = error ? State::kFailed : State::kHere;
    bytes_arrived_.notify_all();
  }
  if (piece) bytes_arrived_.wait(lock, [&] { return piece->state != State::kOnItsWay; });
  const bool is_here = piece && piece->state == State::kHere;
  lock.unlock();
  // What has failed is read again: the fault may have passed, or have been a neighbour's.
  if (!is_here) return read_now(span, out);
  std::memcpy(out, &piece->bytes[span.offset - piece->span.offset], span.length);
  return 0;
}

void ReadAhead::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  work_arrived_.notify_all();
}

FileSpan ReadAhead::covering(FileSpan span) const {
  const auto kept = kept_sizes_.find(span.file);
  if (kept == kept_sizes_.end() || span.end() > kept->second) return span;
  return {span.file, 0, kept->second};
}

std::shared_ptr<ReadAhead::Piece> ReadAhead::find(FileSpan span) const {
  const auto found = pieces_.find(span);
  return found == pieces_.end() ? nullptr : found->second;
}

std::shared_ptr<ReadAhead::Piece> ReadAhead::hold(FileSpan span) {
  auto piece = find(span);
  if (!piece) {
    piece = std::make_shared<Piece>();
    piece->span = span;
    pieces_.emplace(span, piece);
  }
  ++piece->holders;
  return piece;
}

bool ReadAhead::begin(Piece& piece) {
  piece.bytes = blocks_.take(piece.span.length);
  piece.state = piece.bytes ? State::kOnItsWay : State::kFailed;
  return piece.bytes != nullptr;
}

bool ReadAhead::has_work() const {
  return !requests_.empty() && spare_bytes_ + requests_.front().spare_bytes() <= kMostSpareBytes;
}

void ReadAhead::add_threads() {
  // Each may need a descriptor.
  const int64_t most = std::clamp<int64_t>(descriptors_.allowed() / 8, 1, kMostThreads);
  const int64_t depth = std::min(std::max(meter_.depth(), kFewestThreads), most);
  const int64_t wanted = std::min<int64_t>(depth, busy_threads_ + requests_.size());
  try {
    for (; threads_ < wanted && has_work(); ++threads_) {
      std::thread(&ReadAhead::serve, shared_from_this()).detach();
    }
  } catch (const std::exception&) {
    if (threads_ > 0) return;
    for (; !requests_.empty(); requests_.pop_front()) {  // whoever wants them reads them
      for (const auto& weak : requests_.front().pieces) {
        if (const auto piece = weak.lock()) piece->state = State::kFailed;
      }
    }
  }
}

void ReadAhead::serve() {
  std::unique_lock lock(mutex_);
  while (work_arrived_.wait_for(lock, kIdleLife, [&] { return is_closed_ || has_work(); }) &&
         !requests_.empty()) {
    const Request request = std::move(requests_.front());
    requests_.pop_front();
    if (has_work()) work_arrived_.notify_one();
    ++busy_threads_, spare_bytes_ += request.spare_bytes();
    add_threads();
    carry_out(request, lock);
    --busy_threads_, spare_bytes_ -= request.spare_bytes();
  }
  if (--threads_ == 0) blocks_.clear(), spare_blocks_.clear();
}

void ReadAhead::carry_out(const Request& request, std::unique_lock<std::mutex>& lock) {
  bool is_read = false;
  try {
    Pieces wanted;
    for (const auto& weak : request.pieces) {
      const auto piece = weak.lock();
      if (piece && piece->state == State::kOnItsWay) wanted.push_back(piece);
    }
    if (wanted.empty()) return;
    lock.unlock();
    is_read = read_pieces(request.span, wanted);
    lock.lock();
  } catch (const std::bad_alloc&) {
  }
  for (const auto& weak : request.pieces) {
    const auto piece = weak.lock();
    if (piece && piece->state == State::kOnItsWay) {
      piece->state = is_read ? State::kHere : State::kFailed;
    }
  }
  bytes_arrived_.notify_all();
}

bool ReadAhead::read_pieces(FileSpan span, const Pieces& pieces) {
  if (pieces.size() == 1) return read_now(pieces[0]->span, pieces[0]->bytes.get()) == 0;
  const auto joined = spare_blocks_.take(span.length);
  if (!joined || read_now(span, joined.get()) != 0) return false;
  for (const auto& piece : pieces) {
    std::memcpy(piece->bytes.get(), &joined[piece->span.offset - span.offset], piece->span.length);
  }
  return true;
}

int ReadAhead::read_now(FileSpan span, uint8_t* out) {
  return meter_.timed(span.length, [&] { return descriptors_.read(span, out); });
}

}  // namespace ofpipe
