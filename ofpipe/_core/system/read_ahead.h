// Spans that are read before their turn, by threads that do nothing but wait for storage.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "system/block_pool.h"
#include "system/descriptors.h"
#include "system/wait_meter.h"

namespace ofpipe {

// Its threads share it and are never joined, so a read that hangs holds nobody up.
class ReadAhead : public std::enable_shared_from_this<ReadAhead> {
  struct Piece;

 public:
  // While it lives, its spans stay in memory once they have been fetched.
  class Hold {
   public:
    Hold(std::shared_ptr<ReadAhead> owner, const std::vector<FileSpan>& spans);
    Hold(const Hold&) = delete;
    ~Hold();

    // True once none of its spans is on its way.
    bool wait(std::chrono::duration<double> most);

   private:
    std::shared_ptr<ReadAhead> owner_;
    std::vector<std::shared_ptr<Piece>> pieces_;
    size_t arrived_ = 0;
    int process_;
  };

  ReadAhead(std::string paths, int allowed, Paging paging)
      : descriptors_(std::move(paths), allowed, std::move(paging)) {}

  size_t file_count() const { return descriptors_.file_count(); }
  bool is_slow() const { return meter_.is_slow(); }

  // The file will be read whole when a span of it is first wanted, and stay in memory.
  void keep(int64_t file, int64_t size);

  // Starts to read those of the spans that are held, neighbours together.
  void fetch(std::vector<FileSpan> spans, bool urgent);

  // From memory if the span was fetched, and else in this thread. 0, kEndOfFile or an errno.
  int read(FileSpan span, uint8_t* out);

  // Ends the threads, each after its read.
  void close();

 private:
  enum class State { kIdle, kOnItsWay, kHere, kFailed };
  struct Piece {
    FileSpan span;
    State state = State::kIdle;
    size_t holders = 0;
    BlockPool::Block bytes;
  };
  using Pieces = std::vector<std::shared_ptr<Piece>>;
  struct Request {
    FileSpan span;
    std::vector<std::weak_ptr<Piece>> pieces;

    int64_t spare_bytes() const { return pieces.size() > 1 ? span.length : 0; }
  };

  // These need the lock.
  FileSpan covering(FileSpan span) const;
  std::shared_ptr<Piece> find(FileSpan span) const;
  std::shared_ptr<Piece> hold(FileSpan span);
  bool begin(Piece& piece);
  bool has_work() const;
  void add_threads();
  void carry_out(const Request& request, std::unique_lock<std::mutex>& lock);

  bool read_pieces(FileSpan span, const Pieces& pieces);
  int read_now(FileSpan span, uint8_t* out);
  void serve();

  Descriptors descriptors_;
  WaitMeter meter_;
  BlockPool blocks_, spare_blocks_;
  std::mutex mutex_;
  std::condition_variable work_arrived_, bytes_arrived_;
  std::map<FileSpan, std::shared_ptr<Piece>> pieces_;
  std::map<int64_t, int64_t> kept_sizes_;  // by file
  std::deque<Request> requests_;
  int64_t threads_ = 0, busy_threads_ = 0, spare_bytes_ = 0;
  bool is_closed_ = false;
};

}  // namespace ofpipe
