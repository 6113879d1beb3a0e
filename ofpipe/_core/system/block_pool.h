// Memory for spans that wait for their turn.
//
// malloc keeps what is freed in the heap of each thread that has asked, and so took twice the bytes
// that were in use. Fresh pages cost faults, so blocks are used again. The pool
// grows only while few are free, and so holds little more than was ever in use at once.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace ofpipe {

class BlockPool {
 public:
  struct Return {
    BlockPool* pool;
    size_t size;
    void operator()(uint8_t* block) const { pool->give_back(block, size); }
  };
  using Block = std::unique_ptr<uint8_t[], Return>;

  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  ~BlockPool() { clear(); }

  // Null where there is no memory. The pool must outlive it.
  Block take(size_t size);
  void clear();

 private:
  void give_back(uint8_t* block, size_t size);

  std::mutex mutex_;
  std::multimap<size_t, uint8_t*> free_;  // by size
  size_t free_bytes_ = 0;
};

}  // namespace ofpipe
