// Does the noted work on one image at a time, with the memory that it reuses. One per thread.
#pragma once

#include <mutex>

#include "augment/augmenter.h"
#include "augment/finisher.h"
#include "decoder.h"
#include "deferred/stages.h"

namespace ofpipe {

// Where the pixels of deferred images come from.
struct Origin {
  Bytes data;      // a JPEG or PNG file that is known to be whole, or pixels
  Bytes findings;  // of its check: a JPEG's seek points, or all that a PNG has inflated to, if any
  Size size;
  int pixel_size;  // 0 for a file, 1 for gray, and 4 for RGB with a spare byte

  // An image whose windows have cost as much as all of it is decoded once more, and kept.
  std::mutex lock;
  size_t decoded_area = 0;
  Scratch kept_memory;
  uint8_t* kept = nullptr;
};

// One result, which `out` has room for.
struct View {
  Plan plan;
  const PixelFormat* format;
  uint8_t* out;
};

class Renderer {
 public:
  // Gives the seek points of a file that Pillow decodes without an error, and to the core's pixels.
  // False for any other file, and where that is in doubt.
  bool check(const Kernels& kernels, Bytes file, size_t bytes_per_point, size_t most_scans,
             std::vector<uint64_t>& points);

  Status render(const Kernels& kernels, Origin& origin, const std::vector<View>& views);

 private:
  bool open(const Origin& origin);
  Status prepare(Origin& origin, const std::vector<View>& views);
  // Without a `source` tile it takes the file that is open.
  Status render(const View& view, Tile source, Bytes seek_points);
  Tile run(const std::vector<Call>& calls, Augmenter& augmenter, Tile tile);

  const Kernels* kernels_ = nullptr;
  Decoder decoder_;
  Augmenter augmenters_[2];  // a stage reads the tile of one, and fills that of the other
  Finisher finisher_;
  std::vector<Request> requests_;
};

}  // namespace ofpipe
