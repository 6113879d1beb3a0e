// Inflates a PNG file, and undoes its filters a strip at a time. One per thread.
#pragma once

#include "pixels/packed.h"
#include "png/chunks.h"
#include "png/libdeflate.h"

namespace ofpipe {

class PngDecoder final : public PackedRows {
 public:
  // After the last inflated row, for the kernels' wide reads.
  static constexpr size_t kPadding = Inflater::kSpare;

  // False for a file that is left to Pillow. Unless it `is_checked`, all of it is inflated even for
  // its first row, so that a damaged file fails with every crop.
  bool open(const Kernels& kernels, Bytes file, bool is_checked);

  // Ends the work on the file, which may have taken as much memory as its whole image.
  void close() { stream_memory_.trim(), inflated_memory_.trim(), inflated_rows_ = 0; }

  const PngHeader& header() const { return header_; }
  const Packing& packing() const { return packing_; }

  // Checks and inflates the whole file into memory of that size, which `use_inflated` takes later.
  size_t inflated_size() const { return header_.inflated_size(header_.height) + kPadding; }
  bool inflate_into(uint8_t* out) { return inflate(header_.height, out); }
  bool use_inflated(Bytes inflated);

  // Gets the top left corner of that size ready for `row`. False if Pillow must judge the file.
  bool start(Size corner);
  const uint8_t* row(int y) override;

 private:
  bool inflate(int rows, uint8_t* out);
  bool take_rows(const uint8_t* inflated, int rows);
  void unfilter_strip();

  const Kernels* kernels_ = nullptr;
  PngHeader header_;
  Packing packing_ = {};
  uint8_t table_[3][256] = {};
  bool is_checked_ = false;

  Inflater inflater_;
  Scratch stream_memory_, inflated_memory_, strip_memory_;
  const uint8_t* inflated_ = nullptr;
  int inflated_rows_ = 0;

  Size corner_ = {};
  FilteredStrip strip_ = {};
  int strip_top_ = 0;
  const uint8_t* done_ = nullptr;  // the strip's first row, without its filter
  size_t done_pitch_ = 0;
};

}  // namespace ofpipe
