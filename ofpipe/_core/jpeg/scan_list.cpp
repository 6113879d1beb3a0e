#include "jpeg/scan_list.h"

#include <algorithm>

#include "jpeg/huffman.h"
#include "jpeg/markers.h"

namespace ofpipe {
namespace {

constexpr int kLargestShift = 13;

// A value that overflows could become zero, which later scans would then read otherwise.
bool values_fit(Bytes ac_table, int shift) {
  return std::all_of(ac_table.data + 16, ac_table.data + ac_table.size,
                     [&](uint8_t symbol) { return (symbol & 15) + shift <= 15; });
}

}  // namespace

bool ScanList::assign(const Kernels& kernels, Bytes file, size_t most_scans) {
  frame_ = {}, is_orderly_ = true;
  scans_.clear();
  bits_.clear(file.size);
  std::fill(std::begin(huffman_), std::end(huffman_), Bytes());
  std::memset(shifts_, kNotGiven, sizeof shifts_);
  int restart_interval = 0;
  SegmentReader reader(file);
  for (Segment segment; reader.next(segment);) {
    const auto [marker, body] = segment;
    if (marker == kStartOfScan) {
      ListedScan scan = {};
      if (scans_.size() == most_scans || !take_scan(body, scan)) return false;
      scan.restart_interval = restart_interval;
      scan.start = bits_.bit_count(), scan.first_restart = bits_.restarts().size();
      reader.skip_to(bits_.append(kernels, reader.rest()));
      scan.end = bits_.bit_count(), scan.end_restart = bits_.restarts().size();
      scans_.push_back(scan);
    } else if (marker == kHuffmanTables) {
      const auto take = [&](int slot, Bytes table) { huffman_[slot] = table; };
      if (!for_each_huffman_table(body, take)) return false;
    } else if (marker == kRestartInterval && body.size == 2) {
      restart_interval = big_endian16(body.data);
    } else if (marker >= kBaselineFrame && marker <= kLastFrame) {
      if (!take_frame(marker, body)) return false;
    } else {
      is_orderly_ &= is_metadata(marker) || (marker == kQuantizers && scans_.empty());
    }
  }
  is_orderly_ &= reader.is_tidy();
  return !scans_.empty();
}

bool ScanList::is_regular() const {
  const auto is_complete = [](const int8_t (&shifts)[64]) {
    return std::count(shifts, shifts + 64, 0) == 64;
  };
  return is_orderly_ && std::all_of(shifts_, shifts_ + frame_.component_count, is_complete);
}

bool ScanList::take_frame(int marker, Bytes body) {
  if (marker > kProgressiveFrame || frame_.component_count != 0 || body.size < 9) return false;
  const int height = big_endian16(body.data + 1), width = big_endian16(body.data + 3);
  const int count = body.data[5];
  if (!width || !height || count > kMostComponents || body.size != 6u + 3 * count) return false;
  int most_across = 1, most_down = 1;
  for (int c = 0; c < count; ++c) {
    const uint8_t* const entry = body.data + 6 + 3 * c;
    const int across = entry[1] >> 4, down = entry[1] & 15;
    if (across < 1 || across > 4 || down < 1 || down > 4) return false;
    for (int earlier = 0; earlier < c; ++earlier) {
      if (frame_.components[earlier].id == entry[0]) return false;
    }
    frame_.components[c] = {entry[0], count == 1 ? 1 : across, count == 1 ? 1 : down, 0, 0};
    most_across = std::max(most_across, frame_.components[c].across);
    most_down = std::max(most_down, frame_.components[c].down);
  }
  for (JpegFrame::Sampling& component : frame_.components) {
    component.wide = ceil_div(width * component.across, 8 * most_across);
    component.high = ceil_div(height * component.down, 8 * most_down);
  }
  frame_.component_count = count, frame_.is_progressive = marker == kProgressiveFrame;
  frame_.mcus_wide = ceil_div(width, 8 * most_across);
  frame_.mcus_high = ceil_div(height, 8 * most_down);
  return true;
}

bool ScanList::take_scan(Bytes body, ListedScan& scan) {
  if (body.size < 6 || body.size != 4u + 2 * body.data[0]) return false;
  scan.member_count = body.data[0];
  if (scan.member_count > kMostComponents) return false;
  int earlier_shift = 0;
  scan.kind = ScanKind::kSequential, scan.last = 63;
  if (frame_.is_progressive) {
    const uint8_t* const band = body.data + body.size - 3;
    scan.first = band[0], scan.last = band[1];
    earlier_shift = band[2] >> 4, scan.shift = band[2] & 15;
    if (scan.shift > kLargestShift || scan.first > scan.last || scan.last > 63) return false;
    if (scan.first == 0) {
      if (scan.last != 0) return false;
      scan.kind = earlier_shift ? ScanKind::kRefiningDc : ScanKind::kFirstDc;
    } else {
      if (scan.member_count != 1) return false;
      scan.kind = earlier_shift ? ScanKind::kRefiningAc : ScanKind::kFirstAc;
    }
  }
  for (int m = 0; m < scan.member_count; ++m) {
    if (!take_member(body.data + 1 + 2 * m, scan.kind, scan.members[m])) return false;
    // Each block takes a bit of a DC scan, which bounds the work by the file's size.
    if (scan.first > 0 && shifts_[scan.members[m].component][0] == kNotGiven) return false;
  }
  note_progress(scan, earlier_shift);
  return true;
}

bool ScanList::take_member(const uint8_t* entry, ScanKind kind, ListedScan::Member& member) const {
  int& c = member.component;
  while (c < frame_.component_count && frame_.components[c].id != entry[0]) ++c;
  if (c == frame_.component_count) return false;
  const auto take = [&](int first_slot, int number, Bytes& table) {
    if (number > 3) return false;
    table = huffman_[first_slot + number];
    return table.data && is_valid_table(first_slot, table);
  };
  const bool uses_dc = kind == ScanKind::kSequential || kind == ScanKind::kFirstDc;
  const bool uses_ac = kind != ScanKind::kFirstDc && kind != ScanKind::kRefiningDc;
  return (!uses_dc || take(0, entry[1] >> 4, member.dc)) &&
         (!uses_ac || take(kHuffmanSlots / 2, entry[1] & 15, member.ac));
}

void ScanList::note_progress(const ListedScan& scan, int earlier_shift) {
  is_orderly_ &= earlier_shift == 0 || scan.shift == earlier_shift - 1;
  is_orderly_ &= scan.kind != ScanKind::kFirstAc || values_fit(scan.members[0].ac, scan.shift);
  for (int m = 0; m < scan.member_count; ++m) {
    const int component = scan.members[m].component;
    is_orderly_ &= m == 0 || component > scan.members[m - 1].component;
    for (int k = scan.first; k <= scan.last; ++k) {
      is_orderly_ &= shifts_[component][k] == (earlier_shift ? earlier_shift : kNotGiven);
      shifts_[component][k] = static_cast<int8_t>(scan.shift);
    }
  }
}

}  // namespace ofpipe
