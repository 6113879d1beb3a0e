#include "png/libdeflate.h"

#include <dlfcn.h>

#include <optional>

namespace ofpipe {
namespace {

std::optional<Libdeflate> in_use;

template <class Function>
bool find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

// libdeflate keeps what it has written when it runs out of room, but does not promise that.
bool keeps_partial_output() {
  static constexpr uint8_t kAbcRepeated[] = {
      0x78, 0xDA, 0xED, 0xC2, 0x41, 0x11, 0x00, 0x00, 0x0C, 0x02, 0xA0, 0xAC, 0x6A, 0xFF, 0x0E,
      0xAB, 0xB1, 0x07, 0x1C, 0xE9, 0xA2, 0xAA, 0xAA, 0xFE, 0x7E, 0xEC, 0xD4, 0x7C, 0xAD};
  constexpr size_t kAsked = 900;
  uint8_t out[kAsked + Inflater::kSpare] = {};
  bool is_right = Inflater().start_of({kAbcRepeated, sizeof kAbcRepeated}, out, kAsked);
  for (size_t i = 0; i < kAsked; ++i) is_right &= out[i] == 'a' + i % 3;
  return is_right;
}

}  // namespace

const Libdeflate* libdeflate() { return in_use ? &*in_use : nullptr; }

void use_libdeflate(const Libdeflate& functions) { in_use = functions; }

bool load_libdeflate(const char* path) {
  if (in_use) return true;
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  Libdeflate found = {};
  if (!library || !find(library, "libdeflate_alloc_decompressor", found.alloc_decompressor) ||
      !find(library, "libdeflate_free_decompressor", found.free_decompressor) ||
      !find(library, "libdeflate_zlib_decompress", found.zlib_decompress) ||
      !find(library, "libdeflate_crc32", found.crc32)) {
    return false;
  }
  use_libdeflate(found);
  if (!keeps_partial_output()) in_use.reset();
  return in_use.has_value();
}

Inflater::~Inflater() {
  if (decompressor_) in_use->free_decompressor(decompressor_);
}

Libdeflate::Result Inflater::run(Bytes stream, uint8_t* out, size_t size) {
  if (!decompressor_) decompressor_ = in_use->alloc_decompressor();
  if (!decompressor_) throw std::bad_alloc();
  return in_use->zlib_decompress(decompressor_, stream.data, stream.size, out, size, nullptr);
}

bool Inflater::whole(Bytes stream, uint8_t* out, size_t size) {
  return run(stream, out, size) == Libdeflate::kSuccess;
}

// It stops before the match or the stored block that does not fit, and does not say where that
// was. A match has at most 258 bytes, and is copied with a few words too many. So a mark that lies
// well between the wanted bytes and the end is overwritten only if they have all been written.
bool Inflater::start_of(Bytes stream, uint8_t* out, size_t size) {
  constexpr uint64_t kMark = 0x9E3779B97F4A7C15;
  uint8_t* const mark = out + size + kSpare / 2;
  std::memcpy(mark, &kMark, sizeof kMark);
  return run(stream, out, size + kSpare) == Libdeflate::kInsufficientSpace &&
         load<uint64_t>(mark) != kMark;
}

}  // namespace ofpipe
