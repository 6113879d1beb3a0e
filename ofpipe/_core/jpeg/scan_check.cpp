#include "jpeg/scan_check.h"

#include <memory>
#include <vector>

#include "jpeg/block_skipper.h"

namespace ofpipe {
namespace {

constexpr int kBaseline = 0xC0, kProgressive = 0xC2, kTables = 0xC4, kLastFrame = 0xCF;
constexpr int kEndOfImage = 0xD9, kStartOfScan = 0xDA, kRestartInterval = 0xDD;

int big_endian(const uint8_t* bytes) { return bytes[0] << 8 | bytes[1]; }

class ScanChecker {
 public:
  Status check(const Kernels& kernels, Bytes file) {
    const uint8_t *at = file.data, *const end = file.data + file.size;
    for (int marker; (marker = next_marker(at, end)) != kEndOfImage;) {
      if (end - at < 2 || big_endian(at) > end - at) break;  // the caller looks for missing scans
      const Bytes body = {at + 2, static_cast<size_t>(std::max(big_endian(at), 2) - 2)};
      at = body.data + body.size;
      if (marker == kStartOfScan) {
        if (!take_scan(body)) return Status::kUnsupported;
        bits_.assign(kernels, {at, static_cast<size_t>(end - at)});
        if (const Status status = walk(); status != Status::kOk) return status;
      } else if (!take_segment(marker, body)) {
        return Status::kUnsupported;
      }
    }
    return members_.empty() ? Status::kUnsupported : Status::kOk;
  }

 private:
  struct Plane {
    int id, across, down;  // blocks in an MCU
    std::vector<uint64_t> seen;
  };
  struct Member {
    Plane* plane;
    const PlainCode *dc, *ac;
  };

  // Of those that have a segment, or end the image.
  static int next_marker(const uint8_t*& at, const uint8_t* end) {
    while (end - at >= 2) {
      at = static_cast<const uint8_t*>(std::memchr(at, 0xFF, end - at - 1));
      if (!at) break;
      const int code = *++at;
      if (code > 1 && code < 0xFF && (code < 0xD0 || code > 0xD8)) return *at++;
    }
    return kEndOfImage;
  }

  bool take_segment(int marker, Bytes body) {
    if (marker == kTables) return take_tables(body);
    if (marker == kRestartInterval && body.size == 2) restart_interval_ = big_endian(body.data);
    if (marker < kBaseline || marker > kLastFrame) return true;
    is_progressive_ = marker == kProgressive;
    return marker <= kProgressive && take_frame(body);
  }

  bool take_tables(Bytes body) {
    while (body.size > 0) {
      const int kind = body.data[0] >> 4, number = body.data[0] & 15;
      if (kind > 1 || number > 3) return false;
      const size_t size = codes_[kind][number].assign({body.data + 1, body.size - 1});
      if (size == 0) return false;
      body = {body.data + 1 + size, body.size - 1 - size};
    }
    return true;
  }

  bool take_frame(Bytes body) {
    if (!planes_.empty() || body.size < 9 || body.size != 6u + 3 * body.data[5]) return false;
    height_ = big_endian(body.data + 1), width_ = big_endian(body.data + 3);
    for (const uint8_t* at = body.data + 6; at < body.data + body.size; at += 3) {
      const int across = at[1] >> 4, down = at[1] & 15;
      if (across < 1 || across > 4 || down < 1 || down > 4 || plane_of(at[0])) return false;
      planes_.push_back({at[0], across, down, {}});
      most_across_ = std::max(most_across_, across), most_down_ = std::max(most_down_, down);
    }
    return width_ > 0 && height_ > 0 && planes_.size() <= 4;
  }

  Plane* plane_of(int id) {
    for (Plane& plane : planes_) {
      if (plane.id == id) return &plane;
    }
    return nullptr;
  }

  bool take_scan(Bytes body) {
    if (body.size < 6 || body.size != 4u + 2 * body.data[0] || body.data[0] > 4) return false;
    const uint8_t* const band = body.data + body.size - 3;
    first_ = is_progressive_ ? band[0] : 0, last_ = is_progressive_ ? band[1] : 63;
    refines_ = is_progressive_ && band[2] >> 4 != 0;
    members_.clear();
    for (const uint8_t* at = body.data + 1; at < band; at += 2) {
      if (at[1] & 0xCC) return false;
      const Member member = {plane_of(at[0]), &codes_[0][at[1] >> 4], &codes_[1][at[1] & 3]};
      if (!member.plane || (last_ > 0 && !member.ac->is_defined())) return false;
      if (first_ == 0 && !refines_ && !member.dc->is_defined()) return false;
      members_.push_back(member);
    }
    if (!is_progressive_) return true;
    return first_ == 0 ? last_ == 0 : first_ <= last_ && last_ < 64 && members_.size() == 1;
  }

  // A scan of one plane has an MCU for each of its blocks.
  size_t mcu_count() const {
    const bool is_alone = members_.size() == 1;
    const Plane& plane = *members_[0].plane;
    const size_t across = ceil_div(width_ * (is_alone ? plane.across : 1), 8 * most_across_);
    return across * ceil_div(height_ * (is_alone ? plane.down : 1), 8 * most_down_);
  }

  Status walk() {
    const size_t mcus = mcu_count(), interval = restart_interval_ ? restart_interval_ : mcus;
    const auto& restarts = bits_.restarts();
    if (first_ == 0) dc_bits_ += bits_.bit_count();
    if (first_ > 0) {
      // Each block has taken a bit of a DC scan, which bounds this memory by the file's size.
      if (mcus > dc_bits_) return Status::kUnsupported;
      members_[0].plane->seen.resize(mcus);
    }
    for (size_t mcu = 0, number = 0; mcu < mcus; ++number) {
      if (number > restarts.size()) return Status::kTruncated;
      const size_t end = number < restarts.size() ? restarts[number].position : bits_.bit_count();
      BlockSkipper skipper(bits_.data(), number ? restarts[number - 1].position / 8 : 0);
      for (const size_t last = std::min(mcu + interval, mcus); mcu < last; ++mcu) {
        for (const Member& member : members_) {
          const int blocks = members_.size() == 1 ? 1 : member.plane->across * member.plane->down;
          for (int block = 0; block < blocks; ++block) {
            skip_block(skipper, member, mcu);
            if (skipper.position() > end) return Status::kTruncated;
          }
        }
      }
    }
    return Status::kOk;
  }

  [[gnu::always_inline]] void skip_block(BlockSkipper& skipper, const Member& member,
                                         size_t mcu) const {
    if (first_ == 0) {
      refines_ ? skipper.dc_refinement() : skipper.dc(*member.dc);
      if (!is_progressive_) skipper.sequential_ac(*member.ac);
    } else if (refines_) {
      skipper.ac_refinement(*member.ac, first_, last_, member.plane->seen[mcu]);
    } else {
      skipper.first_ac(*member.ac, first_, last_, member.plane->seen[mcu]);
    }
  }

  PlainCode codes_[2][4];  // DC and AC
  std::vector<Plane> planes_;
  int width_ = 0, height_ = 0, most_across_ = 1, most_down_ = 1, restart_interval_ = 0;
  bool is_progressive_ = false;
  size_t dc_bits_ = 0;

  // Of the present scan.
  std::vector<Member> members_;
  int first_ = 0, last_ = 0;
  bool refines_ = false;
  ScanBits bits_;
};

}  // namespace

Status check_scans(const Kernels& kernels, Bytes file) {
  return std::make_unique<ScanChecker>()->check(kernels, file);
}

}  // namespace ofpipe
