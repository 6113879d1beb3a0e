#include "ops/crop_and_resize.h"

#include <sys/mman.h>

#include <atomic>
#include <new>
#include <numeric>

#include "ops/rows.h"
#include "system/thread_pool.h"

namespace ofpipe::ops {
namespace {

constexpr size_t kLeastElementsPerThread = 1 << 18;  // to pay for starting it
constexpr size_t kTasksPerThread = 4;                // so that uneven tasks level out

// Threads live for one call, so a fork or a new torch.set_num_threads needs no care.
class Crew {
 public:
  Crew(int threads, size_t elements)
      : size_(std::clamp<size_t>(elements / kLeastElementsPerThread, 1, std::max(threads, 1))) {}

  // Into how many bands to cut the `rows` of each of `items`, to keep all threads busy.
  size_t bands(size_t items, size_t rows) const {
    return size_ == 1 ? 1 : std::min(rows, (kTasksPerThread * size_ + items - 1) / items);
  }

  template <class Task>
  void for_each(size_t count, Task task) const {
    std::atomic<bool> out_of_memory{false};
    ThreadPool(size_ == 1 ? 0 : static_cast<int>(size_)).for_each(count, [&](size_t i) {
      try {
        task(i);
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
    });
    if (out_of_memory) throw std::bad_alloc();
  }

 private:
  size_t size_;
};

struct Band {
  size_t begin, end;

  Band(size_t number, size_t count, size_t rows)
      : begin(rows * number / count), end(rows * (number + 1) / count) {}
  bool contains(size_t y) const { return y >= begin && y < end; }
};

// Faulting a fresh result in by small pages takes longer than computing it.
void prefer_huge_pages([[maybe_unused]] const Batch<float>& batch) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto start = reinterpret_cast<uintptr_t>(batch.data);
  const uintptr_t begin = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (start + batch.size() * sizeof(float)) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Where one crop reads its image.
struct Box {
  size_t image;
  Axis rows, columns;
  size_t skipped, size;  // the elements of a crop's row before, and within, the image

  template <class Images, class Crops>
  Box(const Samples& samples, size_t b, const Images& images, const Crops& crops)
      : image(samples.indices[b]),
        rows(samples.ys + b * crops.height, crops.height, images.height, 1, samples.nearest),
        columns(samples.xs + b * crops.width, crops.width, images.width, images.depth,
                samples.nearest),
        skipped(columns.first * images.depth),
        size(columns.taps.size() * images.depth) {}
};

// The rows of one plane of an image, each read along the box's columns when first needed.
template <class Pixel, class Combine>
class RowReader {
 public:
  RowReader(const Batch<const Pixel>& images, const Box& box, Combine combine)
      : images_(images), box_(box), combine_(combine), rows_(box.size) {}

  void start_plane(size_t plane) {
    plane_ = plane;
    rows_.forget();
  }

  const float* operator[](size_t y) {
    return rows_.get(y, [&](float* values, size_t) {
      read_row(images_.row(box_.image, plane_, y), box_.columns, images_.depth, values, combine_);
    });
  }

 private:
  const Batch<const Pixel>& images_;
  const Box& box_;
  Combine combine_;
  RowPair rows_;
  size_t plane_ = 0;
};

// The rows of one crop, laid out as the images' are, even if only the crops have planes.
template <class T>
class CropRows {
 public:
  CropRows(const Batch<T>& crops, size_t b, size_t image_depth)
      : crops_(crops), b_(b), mixed_(crops.depth == image_depth ? 0 : crops.width * image_depth) {}

  const float* read(size_t plane, size_t i) {
    if (mixed_.empty()) return crops_.row(b_, plane, i);
    for (size_t c = 0; c < crops_.planes; ++c) {
      const float* row = crops_.row(b_, c, i);
      for (size_t j = 0; j < crops_.width; ++j) mixed_[j * crops_.planes + c] = row[j];
    }
    return mixed_.data();
  }

  // compute(begin, end) must fill the row.
  template <class Compute>
  void write(size_t plane, size_t i, Compute compute) {
    if (mixed_.empty()) return compute(crops_.row(b_, plane, i), crops_.row(b_, plane, i + 1));
    compute(mixed_.data(), mixed_.data() + mixed_.size());
    for (size_t c = 0; c < crops_.planes; ++c) {
      float* row = crops_.row(b_, c, i);
      for (size_t j = 0; j < crops_.width; ++j) row[j] = mixed_[j * crops_.planes + c];
    }
  }

 private:
  const Batch<T>& crops_;
  size_t b_;
  std::vector<float> mixed_;
};

template <class Pixel, class Combine>
void sample_band(const Batch<const Pixel>& images, const Box& box, Combine combine, float fill,
                 const Batch<float>& crops, size_t b, Band band) {
  RowReader reader(images, box, combine);
  CropRows rows(crops, b, images.depth);
  for (size_t plane = 0; plane < images.planes; ++plane) {
    reader.start_plane(plane);
    for (size_t i = band.begin; i < band.end; ++i) {
      rows.write(plane, i, [&, fill](float* begin, float* end) {
        if (i < box.rows.first || i - box.rows.first >= box.rows.taps.size()) {
          return std::fill(begin, end, fill);
        }
        const Tap tap = box.rows.taps[i - box.rows.first];
        const float* top = reader[tap.low];
        const float* bottom = reader[tap.high];
        float* __restrict inside = std::fill_n(begin, box.skipped, fill);
        for (size_t k = 0; k < box.size; ++k) inside[k] = combine(top[k], bottom[k], tap.weight);
        std::fill(inside + box.size, end, fill);
      });
    }
  }
}

// Sums the crop rows that touch an image row first, so that each image row is scattered once.
void add_box_to_band(const Batch<const float>& crop_gradient, size_t b, const Box& box,
                     const Batch<float>& result, Band band) {
  CropRows rows(crop_gradient, b, result.depth);
  RowPair sums(box.size);
  for (size_t plane = 0; plane < result.planes; ++plane) {
    const auto flush = [&](float* values, size_t y) {
      if (y == RowPair::kNone) return;
      spread_row(values, box.columns, result.depth, result.row(box.image, plane, y));
      std::fill_n(values, box.size, 0.f);
    };
    size_t i = box.rows.first;
    for (const Tap tap : box.rows.taps) {
      const size_t row = i++;
      if (!band.contains(tap.low) && !band.contains(tap.high)) continue;
      const float* wanted = rows.read(plane, row) + box.skipped;
      if (band.contains(tap.low)) {
        add_scaled(wanted, 1 - tap.weight, box.size, sums.get(tap.low, flush));
      }
      if (tap.high != tap.low && band.contains(tap.high)) {
        add_scaled(wanted, tap.weight, box.size, sums.get(tap.high, flush));
      }
    }
    sums.release(flush);
  }
}

template <class Pixel>
void add_position_gradients(const Batch<const float>& crop_gradient, size_t b,
                            const Batch<const Pixel>& images, const Box& box, float* by_y,
                            float* by_x) {
  CropRows rows(crop_gradient, b, images.depth);
  RowReader values(images, box, kBlend);
  RowReader slopes(images, box, kSlope);
  std::vector<float> sums(box.size);  // for by_x, with the channels still apart
  for (size_t plane = 0; plane < images.planes; ++plane) {
    values.start_plane(plane);
    slopes.start_plane(plane);
    size_t i = box.rows.first;
    for (const Tap tap : box.rows.taps) {
      const float* wanted = rows.read(plane, i) + box.skipped;
      by_y[i++] += weighted_difference(wanted, values[tap.low], values[tap.high], box.size);
      const float* top = slopes[tap.low];
      const float* bottom = slopes[tap.high];
      for (size_t k = 0; k < box.size; ++k) {
        sums[k] += wanted[k] * kBlend(top[k], bottom[k], tap.weight);
      }
    }
  }
  for (size_t j = 0; j < box.columns.taps.size(); ++j) {
    const float* channels = sums.data() + j * images.depth;
    by_x[box.columns.first + j] = std::accumulate(channels, channels + images.depth, 0.f);
  }
}

}  // namespace

template <class Pixel>
void sample(const Batch<const Pixel>& images, const Samples& samples, float fill,
            const Batch<float>& crops, int threads) {
  if (crops.size() == 0) return;
  prefer_huge_pages(crops);
  const Crew crew(threads, crops.size());
  const size_t bands = crew.bands(crops.count, crops.height);
  crew.for_each(crops.count * bands, [&](size_t task) {
    const size_t b = task / bands;
    const Box box(samples, b, images, crops);
    const Band band(task % bands, bands, crops.height);
    if (samples.nearest) {
      sample_band(images, box, kLow, fill, crops, b, band);
    } else {
      sample_band(images, box, kBlend, fill, crops, b, band);
    }
  });
}

// Each task owns a band of one image, so that threads never add to the same pixel.
void image_gradient(const Batch<const float>& crop_gradient, const Samples& samples,
                    const Batch<float>& result, int threads) {
  if (result.size() == 0) return;
  prefer_huge_pages(result);
  std::vector<std::vector<size_t>> boxes_of(result.count);
  for (size_t b = 0; b < crop_gradient.count; ++b) boxes_of[samples.indices[b]].push_back(b);
  const Crew crew(threads, crop_gradient.size() + result.size());
  const size_t bands = crew.bands(result.count, result.height);
  crew.for_each(result.count * bands, [&](size_t task) {
    const size_t image = task / bands;
    const Band band(task % bands, bands, result.height);
    for (size_t plane = 0; plane < result.planes; ++plane) {
      std::fill(result.row(image, plane, band.begin), result.row(image, plane, band.end), 0.f);
    }
    for (const size_t b : boxes_of[image]) {
      add_box_to_band(crop_gradient, b, Box(samples, b, result, crop_gradient), result, band);
    }
  });
}

template <class Pixel>
void position_gradients(const Batch<const float>& crop_gradient, const Batch<const Pixel>& images,
                        const Samples& samples, float* by_y, float* by_x, int threads) {
  std::fill_n(by_y, crop_gradient.count * crop_gradient.height, 0.f);
  std::fill_n(by_x, crop_gradient.count * crop_gradient.width, 0.f);
  Crew(threads, crop_gradient.size()).for_each(crop_gradient.count, [&](size_t b) {
    add_position_gradients(crop_gradient, b, images, Box(samples, b, images, crop_gradient),
                           by_y + b * crop_gradient.height, by_x + b * crop_gradient.width);
  });
}

template void sample(const Batch<const float>&, const Samples&, float, const Batch<float>&, int);
template void sample(const Batch<const uint8_t>&, const Samples&, float, const Batch<float>&, int);
template void position_gradients(const Batch<const float>&, const Batch<const float>&,
                                 const Samples&, float*, float*, int);
template void position_gradients(const Batch<const float>&, const Batch<const uint8_t>&,
                                 const Samples&, float*, float*, int);

}  // namespace ofpipe::ops
