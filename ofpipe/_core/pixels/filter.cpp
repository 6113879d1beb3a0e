#include "pixels/filter.h"

#include <algorithm>
#include <cmath>

#include "memory.h"

namespace ofpipe {
namespace {

constexpr int kMostOverread = Scratch::kMargin / 2;
constexpr int kFewestTapsInStrips = 5;  // with fewer, single rows are as quick

// The last bit of a double can decide how a weight is rounded, so each expression that leads to one
// rounds in the same steps as Pillow's.
double cubic(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

double sinc(double distance) {
  const double angle = distance * 3.14159265358979323846;
  return distance == 0 ? 1 : std::sin(angle) / angle;
}

// Of a sample that lies at `place` from an output's centre.
double weight_at(double place, Resampling resampling) {
  switch (resampling.interpolation) {
    case Interpolation::kBox:
      return place > -0.5 && place <= 0.5;
    case Interpolation::kBicubic:
      return cubic(std::abs(place), resampling.antialias ? -0.5 : -0.75);
    case Interpolation::kLanczos:
      return place >= -3 && place < 3 ? sinc(place) * sinc(place / 3) : 0;
    default:
      return std::max(1 - std::abs(place), 0.0);
  }
}

// Halves go away from zero.
int32_t fixed_point(double weight) {
  return static_cast<int32_t>(weight * (1 << kWeightBits) + (weight < 0 ? -0.5 : 0.5));
}

int floor_to_int(double value) {
  const int truncated = static_cast<int>(value);
  return truncated - (value < truncated);
}

}  // namespace

const Filter& FilterBuilder::build(Axis axis, Resampling resampling, bool reversed,
                                   bool is_horizontal) {
  spans_.clear(), spans_.reserve(axis.count);
  exact_.clear();
  const bool is_copy = axis.source == axis.resized && axis.spare_before + axis.spare_after == 0;
  if (resampling.interpolation == Interpolation::kNearest || is_copy) {
    nearest(axis);
  } else {
    weighted(axis, resampling);
  }
  if (axis.mirrored) mirror(axis);
  filter_ = {};
  quantize(axis.count, reversed);
  if (is_horizontal && filter_.max_taps >= kFewestTapsInStrips) {
    add_columns();
  } else if (is_horizontal && !add_shuffles()) {
    add_runs();
  }
  return filter_;
}

size_t FilterBuilder::shrink() {
  spans_.clear(), spans_.shrink_to_fit();
  exact_.clear(), exact_.shrink_to_fit();
  const auto bytes = [](const auto&... arrays) {
    return ((arrays.capacity() * sizeof arrays[0]) + ...);
  };
  return sizeof *this + bytes(first_, taps_, weights_, pick_starts_, pick_groups_, pair_weights_,
                              run_weights_, column_weights_);
}

void FilterBuilder::nearest(Axis axis) {
  const double step = static_cast<double>(axis.source) / axis.resized;
  exact_.push_back(1);
  double centre = step / 2;  // summed as Pillow sums it, so that ties fall the same way
  for (int i = 0; i < axis.offset + axis.count; ++i, centre += step) {
    if (i >= axis.offset)
      spans_.push_back({std::min(static_cast<int>(centre), axis.source - 1), 1, 0});
  }
}

void FilterBuilder::weighted(Axis axis, Resampling resampling) {
  const Interpolation kind = resampling.interpolation;
  const bool is_cubic = kind == Interpolation::kBicubic, is_box = kind == Interpolation::kBox;
  const double reach = is_cubic ? 2 : is_box ? 0.5 : kind == Interpolation::kLanczos ? 3 : 1;
  const double step = (axis.source - axis.spare_before - axis.spare_after) / axis.resized;
  const double stretch = resampling.antialias ? std::max(step, 1.0) : 1.0, shrink = 1 / stretch;
  const double support = reach * stretch;
  const size_t most_taps = std::min(static_cast<int>(2 * support) + 2, axis.source);
  exact_.resize(most_taps * axis.count);
  for (int i = 0; i < axis.count; ++i) {
    const double centre = axis.spare_before + (axis.offset + i + 0.5) * step;
    const int low = floor_to_int(centre - support + 0.5),
              high = floor_to_int(centre + support + 0.5);
    const int first = std::max(low, 0), last = std::min(high, axis.source) - 1;
    double* const weights = exact_.data() + most_taps * i;
    double sum = 0;
    // Pillow drops the taps outside the image; torch gives them to the edge sample.
    const int from = resampling.antialias ? first : low,
              to = resampling.antialias ? last + 1 : high;
    for (int x = from; x < to; ++x) {
      const double weight = weight_at((x - centre + 0.5) * shrink, resampling);
      weights[std::clamp(x, first, last) - first] += weight;
      sum += weight;
    }
    for (int t = 0; sum != 0 && t <= last - first; ++t) weights[t] /= sum;
    spans_.push_back({first, last - first + 1, most_taps * i});
  }
}

void FilterBuilder::mirror(Axis axis) {
  std::reverse(spans_.begin(), spans_.end());
  for (Span& span : spans_) {
    span.first = axis.source - span.first - span.taps;
    std::reverse(exact_.data() + span.weights, exact_.data() + span.weights + span.taps);
  }
}

void FilterBuilder::quantize(int outputs, bool reversed) {
  filter_.outputs = outputs;
  filter_.begin = spans_.front().first;
  for (const Span& span : spans_) {
    filter_.end = std::max(filter_.end, span.first + span.taps);
    filter_.max_taps = std::max(filter_.max_taps, span.taps);
  }

  const size_t padded = round_up(outputs, Filter::kGroup);
  filter_.row_size = round_up(filter_.max_taps, 2);
  first_.resize(padded);
  taps_.assign(padded, 0);
  weights_.assign(padded * filter_.row_size, 0);
  for (int i = 0; i < outputs; ++i) {
    const Span& span = spans_[reversed ? outputs - 1 - i : i];
    // The last outputs have fewer taps. Where a full row would reach past the scratch margin,
    // they start earlier, with zeros.
    const int lead = std::max(span.first + filter_.max_taps - filter_.end - kMostOverread, 0);
    first_[i] = span.first - lead - filter_.begin;
    taps_[i] = lead + span.taps;
    int32_t* const weights = weights_.data() + static_cast<size_t>(i) * filter_.row_size + lead;
    for (int t = 0; t < span.taps; ++t) weights[t] = fixed_point(exact_[span.weights + t]);
  }
  std::fill(first_.begin() + outputs, first_.end(), first_[outputs - 1]);
  filter_.first = first_.data();
  filter_.taps = taps_.data();
  filter_.weights = weights_.data();
}

bool FilterBuilder::add_shuffles() {
  add_picks();
  if (filter_.picks[0].span > 16) return false;
  constexpr size_t kGroup = Filter::kGroup;
  const size_t padded = first_.size(), pairs = ceil_div(filter_.max_taps, 2);
  pair_weights_.resize(padded / kGroup * pairs);
  for (size_t i = 0; i < padded; ++i) {
    auto* const group = &pair_weights_[i / kGroup * pairs];
    const int32_t* const weights = &weights_[i * filter_.row_size];
    for (size_t pair = 0; pair < pairs; ++pair) {
      for (size_t t = 0; t < 2; ++t) group[pair].set(2 * (i % kGroup) + t, weights[2 * pair + t]);
    }
  }
  filter_.pair_weights = pair_weights_.data();
  return true;
}

void FilterBuilder::add_picks() {
  constexpr size_t kGroup = Filter::kGroup;
  const size_t padded = first_.size();
  pick_starts_.resize(padded / 2);  // a quarter, an eighth and a sixteenth fit
  pick_groups_.resize(std::size(filter_.picks) * padded / kGroup);
  int32_t* starts = pick_starts_.data();
  Filter::Picks::Group* groups = pick_groups_.data();
  size_t at_once = 4;
  for (Filter::Picks& picks : filter_.picks) {
    picks = {0, starts, groups};
    for (size_t i = 0; i < padded; i += at_once) {
      const int32_t* const first = &first_[i];
      const auto [start, last] = std::minmax({first[0], first[at_once - 1]});
      *starts++ = start;
      picks.span = std::max(picks.span, last - start + 2);
      uint32_t* const numbers = groups[i / kGroup].numbers + i % kGroup;
      for (size_t j = 0; j < at_once; ++j) numbers[j] = 0x80018000 + 0x10001u * (first[j] - start);
    }
    groups += padded / kGroup, at_once *= 2;
  }
}

void FilterBuilder::add_runs() {
  constexpr size_t kRun = Filter::kRun;
  const size_t runs = ceil_div<size_t>(filter_.max_taps, kRun);
  run_weights_.assign(first_.size() * runs, {});
  for (size_t i = 0; i < first_.size(); ++i) {
    for (size_t t = 0, taps = taps_[i]; t < taps; ++t) {
      run_weights_[i * runs + t / kRun].set(t % kRun, weights_[i * filter_.row_size + t]);
    }
  }
  filter_.run_weights = run_weights_.data();
}

void FilterBuilder::add_columns() {
  size_t pairs = 0;
  for (size_t i = 0; i < first_.size(); ++i) {
    pairs = std::max<size_t>(pairs, ceil_div(first_[i] % 2 + taps_[i], 2));
  }
  column_weights_.assign(first_.size() * pairs, {});
  for (size_t i = 0; i < first_.size(); ++i) {
    for (size_t t = 0, taps = taps_[i], place = first_[i] % 2; t < taps; ++t, ++place) {
      column_weights_[i * pairs + place / 2].set(place % 2, weights_[i * filter_.row_size + t]);
    }
  }
  filter_.column_weights = column_weights_.data();
  filter_.column_pairs = static_cast<int>(pairs);
}

}  // namespace ofpipe
