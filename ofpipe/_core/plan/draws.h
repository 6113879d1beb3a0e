// Random numbers as a hash of a key and a counter: the twin of ofpipe/_plan/draws.py.
#pragma once

#include <cstdint>

namespace ofpipe {

class Draws {
 public:
  Draws(uint64_t key, uint64_t counter) : state_(mix(counter * kStep + key)) {}

  // Before any other call, that of Python's `words`.
  uint64_t word() const { return state_; }

  // In [0, 1). The calls give the rows of Python's `uniforms`, in order.
  double uniform() { return static_cast<double>(mix(state_ += kStep) >> 11) * 0x1p-53; }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

  static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
  }

  uint64_t state_;
};

}  // namespace ofpipe
