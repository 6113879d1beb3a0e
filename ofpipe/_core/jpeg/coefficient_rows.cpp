#include "jpeg/coefficient_rows.h"

namespace ofpipe {

void CoefficientRows::start(const ScanList& list, int first, int end) {
  size_t code_count = 0;
  for (const ListedScan& scan : list.scans()) code_count += ScanReader::code_count(scan);
  if (codes_.size() < code_count) codes_.resize(code_count);
  readers_.clear();
  ScanCode* codes = codes_.data();
  for (const ListedScan& scan : list.scans()) {
    readers_.emplace_back(list, scan, codes);
    codes += ScanReader::code_count(scan);
  }

  const JpegFrame& frame = list.frame();
  size_t per_mcu = 0;
  for (const JpegFrame::Sampling& each : frame.components) per_mcu += each.across * each.down;
  seen_.resize(per_mcu * frame.mcus_wide);
  value_bytes_ = per_mcu * (end - first) * 64 * sizeof(int16_t);
  uint64_t* seen = seen_.data();
  auto* values = reinterpret_cast<int16_t*>(values_.reserve(value_bytes_));
  kept_.first_kept = first, kept_.end_kept = end;
  for (int c = 0; c < frame.component_count; ++c) {
    const int across = frame.components[c].across, down = frame.components[c].down;
    kept_.components[c] = {seen, values, frame.mcus_wide * across, first * across, end * across};
    passed_.components[c] = {seen, nullptr, frame.mcus_wide * across, 0, 0};
    seen += frame.mcus_wide * across * down;
    values += 64 * (end - first) * across * down;
  }
  next_row_ = 0;
}

bool CoefficientRows::skip_to(int row) {
  while (next_row_ < row) {
    if (!advance(passed_)) return false;
  }
  return true;
}

bool CoefficientRows::advance(const McuRow& blocks) {
  std::fill(seen_.begin(), seen_.end(), 0);
  if (blocks.components[0].kept) std::memset(blocks.components[0].kept, 0, value_bytes_);
  for (ScanReader& reader : readers_) {
    if (!reader.read(next_row_, blocks)) return false;
  }
  ++next_row_;
  return true;
}

bool CoefficientRows::is_invalid() const {
  return std::any_of(readers_.begin(), readers_.end(),
                     [](const ScanReader& reader) { return reader.is_invalid(); });
}

Status check_scans(const Kernels& kernels, Bytes file, size_t most_scans) {
  ScanList list;
  if (!list.assign(kernels, file, most_scans)) return Status::kUnsupported;
  CoefficientRows rows;
  rows.start(list, 0, 0);
  return rows.skip_to(list.frame().mcus_high) ? Status::kOk : Status::kTruncated;
}

}  // namespace ofpipe
