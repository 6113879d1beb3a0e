// A run of operations.
#pragma once

#include "shared/operation.h"

namespace ofpipe {

// Erasures come last.
struct Program {
  const Operation *first = nullptr, *last = nullptr;

  const Operation* begin() const { return first; }
  const Operation* end() const { return last; }
  bool empty() const { return first == last; }
  Program erasures() const;
  Program before_erasures() const { return {first, erasures().first}; }

  // Whether it can run on an image of `size`, which becomes that of the result. All that runs a
  // program relies on this.
  bool fits(Size& size) const;
};

}  // namespace ofpipe
