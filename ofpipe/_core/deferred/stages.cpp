#include "deferred/stages.h"

#include <utility>

#include "augment/operation.h"
#include "shared/frames.h"

namespace ofpipe {
namespace {

Rect whole(Size size) { return {0, 0, size.width, size.height}; }

bool lies_in(Rect rect, Size size) {
  return rect.x >= 0 && rect.y >= 0 && rect.x + rect.width <= size.width &&
         rect.y + rect.height <= size.height;
}

Rect transposed(Rect rect) { return {rect.y, rect.x, rect.height, rect.width}; }

Rect mirrored(Rect rect, Size size, Orientation turn) {
  if (turn.mirror_x) rect.x = size.width - rect.x - rect.width;
  if (turn.mirror_y) rect.y = size.height - rect.y - rect.height;
  return rect;
}

Size turned(Size size, Orientation turn) {
  return turn.transposed ? Size{size.height, size.width} : size;
}

// Both are EXIF's numbers, and so is the result.
int both_turns(int first, int second) {
  Orientation sum = Orientation::of_exif(first);
  const Orientation more = Orientation::of_exif(second);
  if (more.transposed) std::swap(sum.mirror_x, sum.mirror_y);
  for (int number = 1;; ++number) {
    const Orientation each = Orientation::of_exif(number);
    if (each.transposed == (sum.transposed != more.transposed) &&
        each.mirror_x == (sum.mirror_x != more.mirror_x) &&
        each.mirror_y == (sum.mirror_y != more.mirror_y)) {
      return number;
    }
  }
}

Call call_of(int kind, double first) { return {{static_cast<double>(kind), {first}}, nullptr}; }

// The padding and the fill are those of `like`.
Call reframing(Rect rect, Call like = call_of(Operation::kReframe, 0)) {
  like.arguments[0] = rect.x, like.arguments[1] = rect.y;
  like.arguments[2] = rect.width, like.arguments[3] = rect.height;
  return like;
}

Rect rect_of(const Call& call) {
  return {call.integer(0), call.integer(1), call.integer(2), call.integer(3)};
}

// As Program::fits.
bool fits(const Call& call, Size& size) {
  const auto within = [&](int i, double low, double high) {
    return call.arguments[i] >= low && call.arguments[i] <= high;
  };
  if (call.is(Call::kTable)) return call.table != nullptr;
  if (call.is(Call::kTurn)) {
    if (!within(0, 1, 8)) return false;
    size = turned(size, Orientation::of_exif(call.integer(0)));
    return true;
  }
  if (call.is(Call::kResize)) {
    constexpr int kLast = static_cast<int>(Interpolation::kBox), kSide = Operation::kMostSide;
    if (!(within(0, 1, kSide) && within(1, 1, kSide) && within(2, 0, kLast))) return false;
    const auto leaves_a_sample = [&](int i, int side) {
      return within(i, 0, side - 1) && within(i + 1, -0.5, side - 1 - call.arguments[i]);
    };
    if (!leaves_a_sample(3, size.width) || !leaves_a_sample(5, size.height)) return false;
    size = {call.integer(0), call.integer(1)};
    return true;
  }
  const Operation* const operation = &call;
  return Program{operation, operation + 1}.fits(size) && call.kind() != Operation::kErase;
}

bool works_pixel_by_pixel(const Call& call) {
  return call.is(Call::kTable) || call.is(Operation::kBrightness) ||
         call.is(Operation::kSaturation) || call.is(Operation::kHue);
}

// The nearest pixel, where the two do not meet.
Rect part_within(Rect rect, Size size) {
  const int x = std::clamp(rect.x, 0, size.width - 1), y = std::clamp(rect.y, 0, size.height - 1);
  return {x, y, std::clamp(rect.x + rect.width, x + 1, size.width) - x,
          std::clamp(rect.y + rect.height, y + 1, size.height) - y};
}

// Moves each crop as far to the front as it can go, so that no call makes pixels that a later one
// drops. `sizes` has the image's before each call, and last the result's.
std::vector<Call> cropped_early(const std::vector<Call>& calls, const std::vector<Size>& sizes) {
  std::vector<Call> backwards;
  Rect needed = whole(sizes.back());
  for (size_t i = calls.size(); i-- > 0;) {
    const Call& call = calls[i];
    if (call.is(Operation::kReframe)) {
      const Rect shown = {call.integer(0) + needed.x, call.integer(1) + needed.y, needed.width,
                          needed.height};
      const bool copies_far = frame_of(call).padding != Padding::kConstant;
      needed =
          copies_far && !lies_in(shown, sizes[i]) ? whole(sizes[i]) : part_within(shown, sizes[i]);
      backwards.push_back(
          reframing({shown.x - needed.x, shown.y - needed.y, shown.width, shown.height}, call));
      continue;
    }
    if (call.is(Call::kTurn)) {
      const Orientation turn = Orientation::of_exif(call.integer(0));
      needed = mirrored(needed, sizes[i + 1], turn);
      if (turn.transposed) needed = transposed(needed);
    } else if (!works_pixel_by_pixel(call)) {
      backwards.push_back(reframing(std::exchange(needed, whole(sizes[i]))));
    }
    backwards.push_back(call);
  }
  backwards.push_back(reframing(needed));
  return {backwards.rbegin(), backwards.rend()};
}

// Takes calls into the last stage's crop where it can, and else into its program or a new stage.
class StageList {
 public:
  StageList(Size image, HeightFirst height_first) : size_(image), height_first_(height_first) {
    begin_stage();
  }

  void add(const Call& call) {
    if (call.is(Call::kTurn)) {
      turn(call.integer(0));
    } else if (call.is(Call::kResize)) {
      resize(call);
    } else if (call.is(Operation::kReframe)) {
      reframe(call);
    } else {
      last().calls.push_back(call);
    }
  }

  Plan finished() { return {std::move(stages_), size_}; }

 private:
  Stage& last() { return stages_.back(); }
  bool is_window() { return last().calls.empty() && !last().is_resized(); }

  void begin_stage() {
    stages_.push_back({{}, {Interpolation::kBilinear, true, height_first_}, {}});
    upright_ = size_;
    set_window(whole(size_), 1);
  }

  void set_window(Rect window, int orientation) {
    const auto [x, y, width, height] = window;
    last().crop = {x, y, width, height, width, height, 0, 0, width, height, 0, orientation};
    size_ = {width, height};
  }

  void turn(int number) {
    constexpr int kAcross = 2, kDown = 4;
    if (!is_window() && (number == kAcross || number == kDown)) {
      if (number == kAcross && last().calls.empty()) {
        last().crop.flip ^= 1;
      } else {
        last().calls.push_back(call_of(Operation::kFlip, number == kDown));
      }
      return;
    }
    if (!is_window()) begin_stage();
    const Crop crop = last().crop;
    const Orientation how = Orientation::of_exif(number);
    const Rect window = {crop.x, crop.y, crop.width, crop.height};
    upright_ = turned(upright_, how);
    set_window(mirrored(how.transposed ? transposed(window) : window, upright_, how),
               both_turns(crop.orientation, number));
  }

  void resize(const Call& call) {
    const Size size = {call.integer(0), call.integer(1)};
    if (!is_window()) begin_stage();
    Crop& crop = last().crop;
    crop.resized_width = crop.out_width = size.width;
    crop.resized_height = crop.out_height = size.height;
    Resampling& resampling = last().resampling;
    resampling.interpolation = static_cast<Interpolation>(call.integer(2));
    resampling.across = {call.arguments[3], call.arguments[4]};
    resampling.down = {call.arguments[5], call.arguments[6]};
    size_ = size;
  }

  void reframe(const Call& call) {
    const Rect rect = rect_of(call);
    const Size before = std::exchange(size_, {rect.width, rect.height});
    Crop& crop = last().crop;
    if (rect.x == 0 && rect.y == 0 && size_ == before) return;
    if (!lies_in(rect, before) || !last().calls.empty() || crop.flip) {
      last().calls.push_back(call);
    } else if (last().is_resized()) {
      crop.left += rect.x, crop.top += rect.y;
      crop.out_width = rect.width, crop.out_height = rect.height;
    } else {
      set_window({crop.x + rect.x, crop.y + rect.y, rect.width, rect.height}, crop.orientation);
    }
  }

  std::vector<Stage> stages_;
  Size size_, upright_ = {};  // of the result so far, and of the last stage's turned input
  HeightFirst height_first_;
};

}  // namespace

std::optional<Plan> plan_of(Size image, const std::vector<Call>& calls, HeightFirst height_first) {
  if (!Program{}.fits(image)) return {};
  std::vector<Size> sizes = {image};
  for (const Call& call : calls) {
    Size size = sizes.back();
    if (!fits(call, size)) return {};
    sizes.push_back(size);
  }
  StageList stages(image, height_first);
  for (const Call& call : cropped_early(calls, sizes)) stages.add(call);
  return stages.finished();
}

}  // namespace ofpipe
