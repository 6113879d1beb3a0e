#include "system/block_pool.h"

#include <sys/mman.h>

#include <new>

namespace ofpipe {
namespace {

constexpr size_t kSmallestMapped = 16 << 10, kPage = 4096, kAmple = 8 << 20;

}  // namespace

BlockPool::Block BlockPool::take(size_t size) {
  if (size < kSmallestMapped) return Block(new (std::nothrow) uint8_t[size], {this, size});
  size = (size + kPage - 1) / kPage * kPage;
  std::unique_lock lock(mutex_);
  for (size_t dropped = 0; dropped < size;) {
    auto found = free_.lower_bound(size);
    const bool fits = found != free_.end() && found->first <= size + size / 4;
    if (!fits && free_bytes_ < kAmple) break;
    if (found == free_.end()) --found;
    const auto [its_size, block] = *found;
    free_.erase(found);
    free_bytes_ -= its_size;
    if (fits) return Block(block, {this, its_size});
    munmap(block, its_size);
    dropped += its_size;
  }
  lock.unlock();
  void* const block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return Block(block == MAP_FAILED ? nullptr : static_cast<uint8_t*>(block), {this, size});
}

void BlockPool::clear() {
  const std::lock_guard lock(mutex_);
  for (const auto& [size, block] : free_) munmap(block, size);
  free_.clear();
  free_bytes_ = 0;
}

void BlockPool::give_back(uint8_t* block, size_t size) {
  if (size < kSmallestMapped) return delete[] block;
  try {
    const std::lock_guard lock(mutex_);
    free_.emplace(size, block);
    free_bytes_ += size;
  } catch (const std::bad_alloc&) {
    munmap(block, size);
  }
}

}  // namespace ofpipe
