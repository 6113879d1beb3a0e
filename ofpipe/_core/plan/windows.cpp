#include "plan/windows.h"

#include <algorithm>
#include <cmath>

namespace ofpipe {
namespace {

float at_least_one(float value) { return std::max(std::floor(value), 1.0f); }

// The least of the two, also where a side is no number or a float has rounded the length up.
int32_t within(float side, int32_t length) {
  return side < static_cast<float>(length) ? static_cast<int32_t>(side) : length;
}

}  // namespace

RandomWindows::RandomWindows(std::array<float, 2> area, std::array<float, 2> aspect_ratio,
                             int attempts)
    : least_area_(area[0]),
      most_area_(area[1]),
      least_ratio_(aspect_ratio[0]),
      most_ratio_(aspect_ratio[1]),
      low_(std::log(double{least_ratio_})),
      high_(std::log(double{most_ratio_})),
      attempts_(attempts) {}

std::array<int32_t, 4> RandomWindows::draw(Draws draws, int32_t width, int32_t height) const {
  const double left = draws.uniform(), top = draws.uniform();
  const Sides full = {static_cast<float>(width), static_cast<float>(height)};
  const Sides tall = {full.width, at_least_one(full.width * (1 / least_ratio_))};
  const Sides wide = {at_least_one(full.height * most_ratio_), full.height};
  Sides sides = {};
  bool found = false;
  for (int i = 0; i < attempts_ && !found; ++i) found = attempt(draws, full, sides);
  if (!found) sides = fallback(full, tall, wide);
  for (const Sides slim : {tall, wide}) {
    if (slim.width * slim.height < least_area_ * (full.width * full.height)) sides = slim;
  }
  const int32_t across = within(sides.width, width), down = within(sides.height, height);
  return {static_cast<int32_t>(left * (width - across + 1)),
          static_cast<int32_t>(top * (height - down + 1)), across, down};
}

bool RandomWindows::attempt(Draws& draws, Sides full, Sides& tried) const {
  const auto share = static_cast<float>(least_area_ + draws.uniform() * (most_area_ - least_area_));
  const auto ratio = static_cast<float>(std::exp(low_ + draws.uniform() * (high_ - low_)));
  const float area = share * (full.width * full.height);
  tried = {at_least_one(std::sqrt(area * ratio) + 0.5f),
           at_least_one(std::sqrt(area / ratio) + 0.5f)};
  const float rounded_ratio = tried.width / tried.height;
  return tried.width <= full.width && tried.height <= full.height &&
         rounded_ratio >= least_ratio_ && rounded_ratio <= most_ratio_;
}

RandomWindows::Sides RandomWindows::fallback(Sides full, Sides tall, Sides wide) const {
  const float shape = full.width / full.height;
  const Sides sides = shape > most_ratio_ ? wide : shape < least_ratio_ ? tall : full;
  const float most = most_area_ * (full.width * full.height);
  const float scale = std::sqrt(std::min(most / (sides.width * sides.height), 1.0f));
  return {at_least_one(sides.width * scale), at_least_one(sides.height * scale)};
}

}  // namespace ofpipe
