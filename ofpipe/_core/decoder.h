// All stages for one image at a time, with the memory that they reuse. One per thread.
#pragma once

#include "augment/tile.h"
#include "geometry.h"
#include "jpeg/progressive_decoder.h"
#include "jpeg/walker.h"
#include "jpeg/window_decoder.h"
#include "pixels/resizer.h"
#include "png/png_decoder.h"

namespace ofpipe {

class Decoder {
 public:
  static constexpr int kMaxOutputSide = Crop::kMaxOutputSide;

  // False for a file that is left to Pillow. Else the other calls work on this one from now on.
  bool open(const Kernels& kernels, Bytes file);

  // The same for a file with several scans, whose windows take no seek points. Unless it
  // `is_checked`, the first window reads all scans to their ends, so that a cut file fails.
  bool open_progressive(const Kernels& kernels, Bytes file, size_t most_scans, bool is_checked);
  Status check_progressive() { return progressive_.check(); }

  // The same for a PNG file, and for pixels that have 1 byte of gray, or 4 with RGB in the first
  // three. Neither takes seek points or is decoded smaller, and their luma is Pillow's gray.
  bool open_png(const Kernels& kernels, Bytes file, bool is_checked);
  void open_pixels(const Kernels& kernels, Bytes pixels, Size size);
  PngDecoder& png() { return png_; }

  // Of those two, it has only the size and the number of components.
  const Header& header() const { return header_; }
  const uint8_t* end_of_scans() const {
    return (header_.has_several_scans ? progressive_.bits() : scan_).marker();
  }

  // Checks the whole scan and gives its seek points.
  Status find_seek_points(size_t bytes_per_point, std::vector<uint64_t>& points);

  // Where that is quicker, decodes the union of these windows once, for the calls of `decode`.
  Status prepare(Bytes seek_points, const std::vector<Request>& requests);

  // `out` has room for crop.out_width * crop.out_height pixels.
  Status decode(Bytes seek_points, const Crop& crop, Resampling resampling,
                const PixelFormat& format, uint8_t* out);

  // The same for an image that is decoded already. The file that is open stays so.
  Status resize(const Kernels& kernels, Tile image, const Crop& crop, Resampling resampling,
                const PixelFormat& format, uint8_t* out);

 private:
  // A part of the image as it is decoded.
  struct Region {
    Rect window;
    int reduction, components;

    bool is_decoded_like(const Region& other) const {
      return reduction == other.reduction && components == other.components;
    }
  };

  void open_packed(const Kernels& kernels, PackedRows& rows, const Packing& packing, Size size);
  Resampling as_decoded(Resampling resampling) const;
  int components_for(bool needs_only_luma) const;
  Status start_rows(Bytes seek_points, const Region& region);
  Status finish_rows();
  void write(const Route& route, int planes, const Crop& crop, const PixelFormat& format,
             uint8_t* out);

  const Kernels* kernels_ = nullptr;
  Region held_ = {};
  Header reduced_;
  Header header_;
  HuffmanTables tables_;
  ScanBits scan_;
  ScanWalker walker_;
  WindowDecoder window_decoder_;
  ProgressiveDecoder progressive_;
  PngDecoder png_;
  RowsInMemory pixels_;
  PackedRows* packed_ = nullptr;  // one of those two, unless a JPEG is open
  Packing packing_ = {};
  WindowRows rows_;
  RouteBuilder routes_;
  Resizer resizer_;
  ImageWriter writer_;
};

// Spans the work on one image, and then gives back what memory a huge one has taken.
class DecoderUse {
 public:
  explicit DecoderUse(Decoder& decoder) : decoder_(decoder) {}
  DecoderUse(const DecoderUse&) = delete;
  ~DecoderUse() { decoder_.png().close(); }

  Decoder& operator*() const { return decoder_; }
  Decoder* operator->() const { return &decoder_; }

 private:
  Decoder& decoder_;
};

}  // namespace ofpipe
