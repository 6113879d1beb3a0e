// Random programs that the core accepts.
#pragma once

#include <cmath>

#include "augment/operation.h"
#include "harness.h"

namespace ofpipe::fuzz {

// Mostly small and often whole, since most arguments must be; now and then absurd.
inline double any_number(Choices& choose) {
  const double small = choose.below(41) - 8;
  switch (choose.below(16)) {
    case 0:
      return std::ldexp(small, choose.below(240) - 120);
    case 1:
      return choose.below(8) ? small * 8 : small / choose.below(2);
    case 2:
    case 3:
    case 4:
    case 5:
      return small / 13;
    default:
      return choose.below(2) ? choose.below(3) : small;
  }
}

// Those of many random operations that fit. `size` becomes that of the result.
inline std::vector<Operation> any_program(Choices& choose, Size& size, int first_kind, int kinds) {
  std::vector<Operation> program;
  for (int attempt = 0; attempt < 12; ++attempt) {
    Operation operation = {static_cast<double>(first_kind + choose.below(kinds)), {}};
    for (double& argument : operation.arguments) argument = any_number(choose);
    Size next = size;
    if (Program{&operation, &operation + 1}.fits(next) && next.area() <= 1 << 14) {
      program.push_back(operation), size = next;
    }
  }
  return program;
}

inline Program whole(const std::vector<Operation>& operations) {
  return {operations.data(), operations.data() + operations.size()};
}

}  // namespace ofpipe::fuzz
