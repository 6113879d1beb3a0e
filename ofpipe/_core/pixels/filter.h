// The weights that resize one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shared/formats.h"

namespace ofpipe {

// When the height is resized before the width, which depends on Pillow's version.
enum class HeightFirst : int32_t {
  kNever,
  kIfThin,    // it shrinks, and is over 100 times the width
  kIfShrunk,  // it shrinks by over twice as many pixels as the width
};

// What Pillow's `box` leaves out at both ends of a side. The filters still reach into that.
struct Margins {
  double before = 0, after = 0;

  bool exist() const { return before != 0 || after != 0; }
};

// With `antialias` the weights are Pillow's; without, those of torch's interpolate.
struct Resampling {
  Interpolation interpolation;
  bool antialias;
  HeightFirst height_first;
  float reducing_gap =
      0;  // from 1 on: decode smaller, while that leaves this many samples an output
  Margins across = {}, down = {};  // of the upright window; never with a reducing_gap
};

// `source` samples become `resized`, of which `count` from `offset` on are wanted. A `mirrored`
// source is stored from its last sample on; its filter counts samples and outputs in that order.
struct Axis {
  int source, resized, offset, count;
  bool mirrored = false;
  double spare_before = 0, spare_after = 0;  // how much of the first and last sample is left out
};

// Output i is the sum of weights[i * row_size + t] * input[first[i] + t] over t < taps[i], through
// to_sample. Outputs are padded with empty ones to a multiple of kGroup.
struct Filter {
  static constexpr int kGroup = 32, kRun = 16;

  // Vectors multiply 16 bits at a time, so they take a weight as 65536 * high + low. No two
  // neighbouring weights come near 2 in sum, so two `high` times their samples fit in 16 bits.
  static constexpr int high_of(int32_t weight) { return (weight + 0x8000) >> 16; }

  template <int kCount>
  struct alignas(64) Split {
    int16_t high[kCount], low[kCount];

    void set(size_t i, int32_t weight) {
      high[i] = static_cast<int16_t>(high_of(weight));
      low[i] = static_cast<int16_t>(weight);
    }
  };

  // How each few outputs pick their first pair of taps out of one run of bytes. For each later
  // pair, that run starts two bytes later.
  struct Picks {
    struct alignas(64) Group {
      uint32_t numbers[kGroup];  // of two bytes, each with 128 above it
    };

    int span;  // the most bytes that a run needs
    const int32_t* starts;
    const Group* groups;
  };

  // The weights of two neighbouring samples, in the same two parts.
  struct ColumnPair {
    int16_t low[2];
    int8_t high[4];  // twice

    void set(size_t i, int32_t weight) {
      low[i] = static_cast<int16_t>(weight);
      high[i] = high[i + 2] = static_cast<int8_t>(high_of(weight));
    }
  };

  int outputs;
  int begin, end;          // the source samples that it reads; first[] counts from `begin`
  int max_taps, row_size;  // kernels may read whole runs of samples from any first[i]
  const int32_t* first;
  const int32_t* taps;
  const int32_t* weights;  // zero from taps[i] to row_size, which is even

  // The same filter for byte shuffles, or null: each four outputs find a pair of taps in 16 bytes.
  const Split<2 * kGroup>* pair_weights;  // by group, then pair of taps; two for each output
  Picks picks[3];                         // for 4, 8 and 16 outputs at once

  // Or else in runs of taps.
  const Split<kRun>* run_weights;  // by output, then run

  // A filter with many taps has only these, or else null. They are for resizing strips of rows.
  const ColumnPair* column_weights;  // by output, then pair; from the even sample at first[i]
  int column_pairs;
};

class FilterBuilder {
 public:
  // Valid until the next call. `reversed` flips the output. Only a filter that `is_horizontal` can
  // resize rows, singly or in strips.
  const Filter& build(Axis axis, Resampling resampling, bool reversed, bool is_horizontal);

  const Filter& filter() const { return filter_; }

  // Frees all that the last filter does not need, and gives the bytes that are left.
  size_t shrink();

 private:
  void nearest(Axis axis);
  void weighted(Axis axis, Resampling resampling);
  void mirror(Axis axis);
  void quantize(int outputs, bool reversed);
  bool add_shuffles();
  void add_picks();
  void add_runs();
  void add_columns();

  struct Span {
    int first, taps;
    size_t weights;  // into exact_
  };
  std::vector<Span> spans_;
  std::vector<double> exact_;

  Filter filter_ = {};
  std::vector<int32_t> first_, taps_, weights_, pick_starts_;
  std::vector<Filter::Split<2 * Filter::kGroup>> pair_weights_;
  std::vector<Filter::Split<Filter::kRun>> run_weights_;
  std::vector<Filter::ColumnPair> column_weights_;
  std::vector<Filter::Picks::Group> pick_groups_;
};

}  // namespace ofpipe
