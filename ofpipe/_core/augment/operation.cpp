#include "augment/operation.h"

#include <algorithm>
#include <cmath>

namespace ofpipe {
namespace {

bool fits(const Operation& operation, Size& size) {
  const double* const arguments = operation.arguments;
  const auto within = [&](int i, double low, double high) {
    return arguments[i] >= low && arguments[i] <= high;
  };
  constexpr int kSide = Operation::kMostSide, kWhite = 0xFFFFFF;
  if (!(operation.code >= 0 && operation.code <= static_cast<int>(Operation::kErase))) return false;
  for (int i = 0; i < 8; ++i) {
    if (!within(i, -1e30, 1e30)) return false;
  }
  switch (operation.kind()) {
    case Operation::kHue:
    case Operation::kSolarizeAdd:
      return within(0, 0, 255);
    case Operation::kPosterize:
      return within(0, 0, 8);
    case Operation::kGaussianBlur:
      return arguments[0] > 0 && within(1, 0, Operation::kMostBlur) &&
             within(2, 0, Operation::kMostBlur);
    case Operation::kBoxBlur:
      return within(0, 0, Operation::kMostBlur);
    case Operation::kWarp:
      return within(6, 0, 2) && within(7, 0, kWhite);
    case Operation::kReframe:
      if (!(within(0, -kSide, kSide) && within(1, -kSide, kSide) && within(2, 1, kSide) &&
            within(3, 1, kSide) && within(4, 0, 3) && within(5, 0, kWhite))) {
        return false;
      }
      size = {operation.integer(2), operation.integer(3)};
      return true;
    case Operation::kErase:
      return within(0, 0, size.width) && within(1, 0, size.height) &&
             within(2, 0, size.width - operation.integer(0)) &&
             within(3, 0, size.height - operation.integer(1)) && within(4, 0, 2) &&
             (operation.integer(4) == 0 || within(5, 0, 0x1p53));
    default:
      return true;
  }
}

}  // namespace

Program Program::erasures() const {
  const Operation* start = last;
  while (start != first && start[-1].kind() == Operation::kErase) --start;
  return {start, last};
}

bool Program::fits(Size& size) const {
  if (std::min(size.width, size.height) < 1) return false;
  if (std::max(size.width, size.height) > Operation::kMostSide) return false;
  bool has_erased = false;
  for (const Operation& operation : *this) {
    if (!ofpipe::fits(operation, size)) return false;
    if (has_erased && operation.kind() != Operation::kErase) return false;
    has_erased = operation.kind() == Operation::kErase;
  }
  return true;
}

}  // namespace ofpipe
