#include "jpeg/window_decoder.h"

#include <algorithm>

#include "jpeg/seek_points.h"

namespace ofpipe {

WindowDecoder::WindowDecoder(LaneMemory& memory) : memory_(memory) {
  for (int position = 0; position < kPiecePositions; ++position) {
    memory_.natural_position[position] =
        static_cast<uint16_t>(position / 64 * 64 + kNaturalOrder[position % 64]);
  }
  std::fill(memory_.table_at + kPieceEnd, std::end(memory_.table_at), kStopSlot * kLookupSize);
}

Status WindowDecoder::decode(const Kernels& kernels, const Header& header,
                             const HuffmanTables& tables, const ScanBits& scan, Bytes seek_points,
                             Rect window, int components) {
  const size_t point_count = seek_points.size / 8;
  if (point_count == 0 || point_count > static_cast<size_t>(header.mcu_count())) {
    return Status::kBadSeekPoints;
  }
  kernels_ = &kernels, header_ = &header, tables_ = &tables, scan_ = &scan;
  seek_points_ = seek_points;
  stride_ = seek_stride(header.mcu_count(), static_cast<int>(point_count));
  components_ = components;
  lay_out_planes(window);
  choose_tables();
  const Status status = run();
  if (status != Status::kOk) std::memset(memory_.coefficients, 0, sizeof memory_.coefficients);
  return status;
}

void WindowDecoder::lay_out_planes(Rect window) {
  const Header& header = *header_;
  const int mcu_width = 8 * header.components[0].blocks_wide;
  const int mcu_height = 8 * header.components[0].blocks_high;
  // A pixel blends with the chroma sample of the pixel beside it.
  const int reach_x = header.chroma_shift_x, reach_y = header.chroma_shift_y;
  mcus_.x = std::max(window.x - reach_x, 0) / mcu_width;
  mcus_.y = std::max(window.y - reach_y, 0) / mcu_height;
  const int right = std::min(window.x + window.width + reach_x, header.width);
  const int bottom = std::min(window.y + window.height + reach_y, header.height);
  mcus_.width = ceil_div(right, mcu_width) - mcus_.x;
  mcus_.height = ceil_div(bottom, mcu_height) - mcus_.y;

  size_t offsets[3] = {}, total = 0;
  for (int c = 0; c < components_; ++c) {
    const int wide = 8 * header.components[c].blocks_wide;
    const int high = 8 * header.components[c].blocks_high;
    // Spare columns take the repeated edge samples; an odd number of cache lines spreads a
    // block's rows over the cache's sets.
    const int stride = round_up(mcus_.width * wide + 2, 64) | 64;
    planes_[c] = {nullptr, stride, mcus_.x * wide, mcus_.y * high};
    offsets[c] = total + 64;
    total = offsets[c] + static_cast<size_t>(stride) * mcus_.height * high;
  }
  uint8_t* const samples = samples_.reserve(total);
  for (int c = 0; c < components_; ++c) planes_[c].data = samples + offsets[c];
}

void WindowDecoder::choose_tables() {
  const int per_mcu = header_->blocks_per_mcu;
  for (int block = 0; block < kPieceBlocks; ++block) {
    const int from_end = (kPieceBlocks - 1 - block) % per_mcu;
    const Component& component =
        header_->components[header_->blocks[per_mcu - 1 - from_end].component];
    uint16_t* const tables = memory_.table_at + 64 * block;
    std::fill_n(tables, 64, static_cast<uint16_t>(component.ac_slot * kLookupSize));
    tables[0] = static_cast<uint16_t>(component.dc_slot * kLookupSize);
  }
}

void WindowDecoder::start_row(int lane, int number) {
  const int first = number * header_->mcus_wide + mcus_.x;
  const size_t point_number = first / stride_;
  const SeekPoint point = SeekPoint::unpack(load<uint64_t>(seek_points_.data + 8 * point_number));
  rows_[lane] = {number, first - first % stride_, 0,
                 first,  first + mcus_.width,     {point.dc[0], point.dc[1], point.dc[2]}};
  cursors_[lane].bit = point.bit;
}

bool WindowDecoder::start_piece(int lane) {
  Row& row = rows_[lane];
  LaneCursor& cursor = cursors_[lane];
  row.piece_mcus = std::min(kPieceBlocks / header_->blocks_per_mcu, row.end - row.mcu);
  if (const int interval = header_->restart_interval) {
    if (row.mcu % interval == 0) {
      cursor.bit = round_up<size_t>(cursor.bit, 8);
      row.dc[0] = row.dc[1] = row.dc[2] = 0;
    }
    row.piece_mcus = std::min(row.piece_mcus, interval - row.mcu % interval);
  }
  cursor.last = kPieceEnd - 64 * row.piece_mcus * header_->blocks_per_mcu - 1;
  return cursor.bit <= scan_->bit_count();
}

void WindowDecoder::finish_piece(int lane) {
  Row& row = rows_[lane];
  const int per_mcu = header_->blocks_per_mcu;
  const int positions = 64 * row.piece_mcus * per_mcu;
  int16_t* const piece = memory_.coefficients[lane] + kPieceEnd - positions;
  const int passed = std::clamp(row.first_wanted - row.mcu, 0, row.piece_mcus);

  for (int b = 0; b < row.piece_mcus * per_mcu;) {
    for (int in_mcu = 0; in_mcu < per_mcu; ++in_mcu, ++b) {
      int& dc = row.dc[header_->blocks[in_mcu].component];
      dc = piece[64 * b] = static_cast<int16_t>(dc + piece[64 * b]);
    }
  }
  if (passed < row.piece_mcus) {
    const int column = mcus_.x + row.mcu + passed - row.first_wanted;
    for (int in_mcu = 0; in_mcu < per_mcu; ++in_mcu) {
      const McuBlock block = header_->blocks[in_mcu];
      if (block.component >= components_) break;
      const Component& component = header_->components[block.component];
      const Plane& plane = planes_[block.component];
      uint8_t* const out = plane.at(8 * (column * component.blocks_wide + block.column),
                                    8 * (row.number * component.blocks_high + block.row));
      kernels_->inverse_dct({piece + 64 * (passed * per_mcu + in_mcu), 64 * per_mcu,
                             component.quantizer, out, 8 * component.blocks_wide, plane.stride,
                             row.piece_mcus - passed});
    }
  }
  std::memset(piece, 0, positions * sizeof *piece);
  row.mcu += row.piece_mcus;
}

void WindowDecoder::move_lane(int from, int to) {
  if (from == to) return;
  rows_[to] = rows_[from];
  cursors_[to] = cursors_[from];
  std::memcpy(memory_.coefficients[to], memory_.coefficients[from], sizeof *memory_.coefficients);
  std::memset(memory_.coefficients[from], 0, sizeof *memory_.coefficients);
}

Status WindowDecoder::run() {
  int next_row = mcus_.y, active = 0;
  const int end_row = mcus_.y + mcus_.height;
  for (; active < kLanes && next_row < end_row; ++active) {
    start_row(active, next_row++);
    if (!start_piece(active)) return Status::kBadSeekPoints;
  }
  while (active > 0) {
    const int lane = kernels_->run_lanes(memory_, scan_->data(), cursors_, active);
    LaneCursor& cursor = cursors_[lane];
    if (cursor.last < kPieceEnd - 1) {  // a long code
      const int slot = memory_.table_at[cursor.last + 1] / kLookupSize;
      const Symbol symbol = tables_->decode(slot, peek_bits(scan_->data(), cursor.bit));
      if (symbol.bits == 0) return Status::kBadSeekPoints;
      cursor.bit += symbol.bits;
      cursor.last = (cursor.last + symbol.advance) | symbol.fill;
      memory_.coefficients[lane][memory_.natural_position[cursor.last]] = symbol.value;
      continue;
    }
    // The walk that gave the points passed this scan, so a fault means that they are not its own.
    if (cursor.last >= kPieceEnd || cursor.bit > scan_->bit_count()) return Status::kBadSeekPoints;
    finish_piece(lane);
    if (rows_[lane].mcu == rows_[lane].end) {
      if (next_row == end_row) {
        move_lane(--active, lane);
        continue;
      }
      start_row(lane, next_row++);
    }
    if (!start_piece(lane)) return Status::kBadSeekPoints;
  }
  return Status::kOk;
}

}  // namespace ofpipe
