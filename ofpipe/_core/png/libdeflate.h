// The few functions of libdeflate that PNG needs. They are looked up at run time in the library
// that Python's package `deflate` installs, so a build needs neither its headers nor its source.
#pragma once

#include "memory.h"

namespace ofpipe {

struct Libdeflate {
  enum Result { kSuccess = 0, kBadData = 1, kShortOutput = 2, kInsufficientSpace = 3 };

  void* (*alloc_decompressor)();
  void (*free_decompressor)(void* decompressor);
  Result (*zlib_decompress)(void* decompressor, const void* in, size_t in_size, void* out,
                            size_t out_size, size_t* written);
  uint32_t (*crc32)(uint32_t crc, const void* data, size_t size);
};

// Null until one of the next two has been called, which must be before any thread decodes.
const Libdeflate* libdeflate();
void use_libdeflate(const Libdeflate& functions);
// False if that shared library, with those that it links, lacks a function or fails a trial.
bool load_libdeflate(const char* path);

// Inflates zlib streams. One per thread.
class Inflater {
 public:
  static constexpr size_t kSpare = 1024;  // after the bytes that `start_of` is asked for

  ~Inflater();

  // True if the stream gives exactly `size` bytes, and its checksum is theirs.
  bool whole(Bytes stream, uint8_t* out, size_t size);

  // Gives the first `size` bytes of a longer stream. False if it cannot tell that they are there.
  bool start_of(Bytes stream, uint8_t* out, size_t size);

 private:
  Libdeflate::Result run(Bytes stream, uint8_t* out, size_t size);

  void* decompressor_ = nullptr;
};

}  // namespace ofpipe
