#include "jpeg/scan_reader.h"

#include <climits>

namespace ofpipe {
namespace {

size_t interval_end(const ScanList& list, const ListedScan& scan, size_t restart) {
  return restart < scan.end_restart ? list.bits().restarts()[restart].position : scan.end;
}

}  // namespace

ScanReader::ScanReader(const ScanList& list, const ListedScan& scan, ScanCode* codes)
    : list_(&list),
      scan_(&scan),
      in_(list.bits().data(), scan.start),
      next_restart_(scan.first_restart),
      end_(interval_end(list, scan, scan.first_restart)),
      mcus_to_restart_(scan.restart_interval ? scan.restart_interval : INT_MAX) {
  using Use = ScanCode::Use;
  const auto built = [&](Bytes table, Use use) -> const ScanCode* {
    if (!table.data) return nullptr;
    codes->assign(table, use);
    return codes++;
  };
  const Use ac_use = scan.kind == ScanKind::kFirstAc      ? Use::kFirstAc
                     : scan.kind == ScanKind::kRefiningAc ? Use::kRefiningAc
                                                          : Use::kSequential;
  for (int m = 0; m < scan.member_count; ++m) {
    dc_codes_[m] = built(scan.members[m].dc, Use::kSequential);
    ac_codes_[m] = built(scan.members[m].ac, ac_use);
  }
}

int ScanReader::code_count(const ListedScan& scan) {
  return scan.member_count * ((scan.members[0].dc.size > 0) + (scan.members[0].ac.size > 0));
}

bool ScanReader::read(int row, const McuRow& blocks) {
  const JpegFrame& frame = list_->frame();
  if (scan_->member_count > 1) {
    return read_line(blocks, 0, frame.mcus_wide, blocks.first_kept, blocks.end_kept);
  }
  const JpegFrame::Sampling& component = frame.components[scan_->members[0].component];
  const McuRow::Blocks& own = blocks.components[scan_->members[0].component];
  const int lines = std::min(component.down, component.high - row * component.down);
  for (int line = 0; line < lines; ++line) {
    if (!read_line(blocks, line, component.wide, own.first_kept, own.end_kept)) return false;
  }
  return true;
}

bool ScanReader::read_line(const McuRow& blocks, int line, int length, int first_kept,
                           int end_kept) {
  for (int start = 0; start < length;) {
    if (mcus_to_restart_ == 0 && !restart()) return false;
    const bool keeps = start >= first_kept && start < end_kept;
    const int change = keeps ? end_kept : start < first_kept ? first_kept : length;
    const int end = start + std::min(std::min(change, length) - start, mcus_to_restart_);
    const bool is_whole = keeps ? read_mcus<true>(blocks, line, start, end)
                                : read_mcus<false>(blocks, line, start, end);
    if (!is_whole) return false;
    mcus_to_restart_ -= end - start, start = end;
  }
  return true;
}

bool ScanReader::restart() {
  if (next_restart_ == scan_->end_restart) return false;
  const ScanBits::Restart marker = list_->bits().restarts()[next_restart_];
  const int due = static_cast<int>((next_restart_ - scan_->first_restart) % 8);
  is_invalid_ = is_invalid() || marker.number != due;
  in_ = BlockReader(list_->bits().data(), marker.position);
  end_ = interval_end(*list_, *scan_, ++next_restart_);
  mcus_to_restart_ = scan_->restart_interval;
  std::fill(std::begin(predictors_), std::end(predictors_), 0);
  return true;
}

template <bool kKeeps>
bool ScanReader::read_mcus(const McuRow& blocks, int line, int start, int end) {
  switch (scan_->kind) {
    case ScanKind::kSequential:
      return read_with_dc<kKeeps, ScanKind::kSequential>(blocks, line, start, end);
    case ScanKind::kFirstDc:
      return read_with_dc<kKeeps, ScanKind::kFirstDc>(blocks, line, start, end);
    case ScanKind::kRefiningDc:
      return read_with_dc<kKeeps, ScanKind::kRefiningDc>(blocks, line, start, end);
    case ScanKind::kFirstAc:
      return read_ac<kKeeps, ScanKind::kFirstAc>(blocks, line, start, end);
    default:
      return read_ac<kKeeps, ScanKind::kRefiningAc>(blocks, line, start, end);
  }
}

template <bool kKeeps, ScanKind kKind>
bool ScanReader::read_with_dc(const McuRow& blocks, int line, int start, int end) {
  struct Place {
    int member;
    int16_t* block;
    int step;  // to the next MCU's
  };
  Place places[kMostComponents * 16];
  int count = 0;
  for (int m = 0; m < scan_->member_count; ++m) {
    const int c = scan_->members[m].component;
    const int across = scan_->member_count > 1 ? list_->frame().components[c].across : 1;
    const int down = scan_->member_count > 1 ? list_->frame().components[c].down : 1;
    for (int y = line; y < line + down; ++y) {
      for (int x = start * across; x < (start + 1) * across; ++x) {
        places[count++] = {m, kKeeps ? blocks.components[c].at(x, y) : nullptr, 64 * across};
      }
    }
  }
  BlockReader in = in_;  // a copy stays in registers
  const int step = 1 << scan_->shift;
  for (int mcu = 0; mcu < end - start; ++mcu) {
    for (const Place* place = places; place < places + count; ++place) {
      int16_t* const block = kKeeps ? place->block + mcu * place->step : nullptr;
      if constexpr (kKind == ScanKind::kRefiningDc) {
        const int bit = in.bit();
        if (kKeeps) block[0] = static_cast<int16_t>(block[0] | bit * step);
      } else {
        int16_t& dc = predictors_[place->member];
        dc = static_cast<int16_t>(dc + in.dc_difference(*dc_codes_[place->member]));
        if (kKeeps) block[0] = static_cast<int16_t>(dc * step);
      }
      if constexpr (kKind == ScanKind::kSequential) {
        uint64_t seen = 0;
        in.first_ac<kKeeps, true>(*ac_codes_[place->member], {1, 63, 0}, seen, block);
        if (in.position() > end_) return false;
      }
    }
    if (in.position() > end_) return false;
  }
  in_ = in;
  return true;
}

template <bool kKeeps, ScanKind kKind>
bool ScanReader::read_ac(const McuRow& blocks, int line, int start, int end) {
  const McuRow::Blocks& own = blocks.components[scan_->members[0].component];
  const Band band = {scan_->first, scan_->last, scan_->shift};
  const ScanCode& code = *ac_codes_[0];
  BlockReader in = in_;
  uint64_t* const seen = own.seen + line * own.columns;
  int16_t* block = kKeeps ? own.at(start, line) : nullptr;
  for (int column = start; column < end; ++column) {
    if constexpr (kKind == ScanKind::kFirstAc) {
      in.first_ac<kKeeps, false>(code, band, seen[column], block);
    } else {
      in.refining_ac<kKeeps>(code, band, seen[column], block);
    }
    if (in.position() > end_) return false;
    if (kKeeps) block += 64;
  }
  in_ = in;
  return true;
}

}  // namespace ofpipe
