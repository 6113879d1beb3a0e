// From the calls that were noted on an image to crops and programs with the same result.
#pragma once

#include <vector>

#include "geometry.h"
#include "shared/operation.h"

namespace ofpipe {

// One noted call: an operation, or one of the kinds below. ofpipe/_deferred/notes.py has their
// arguments.
struct Call : Operation {
  enum { kTurn = 32, kResize, kTable };

  const uint8_t* table;  // of a kTable: 256 levels for each channel

  bool is(int number) const { return code == number; }
};

// A crop of the stage before, and then operations and tables.
struct Stage {
  Crop crop;
  Resampling resampling;
  std::vector<Call> calls;

  bool is_resized() const { return ofpipe::is_resized(crop, resampling); }
};

struct Plan {
  std::vector<Stage> stages;
  Size result;
};

// Nothing if a call does not fit its image. `height_first` is as in Resampling.
std::optional<Plan> plan_of(Size image, const std::vector<Call>& calls, HeightFirst height_first);

}  // namespace ofpipe
