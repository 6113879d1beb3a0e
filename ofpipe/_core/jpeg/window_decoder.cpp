#include "jpeg/window_decoder.h"

#include <algorithm>

#include "jpeg/reduction.h"
#include "jpeg/seek_points.h"

namespace ofpipe {

Status WindowDecoder::start(const Kernels& kernels, const Scan& scan, Rect window, int components) {
  const Header& header = *scan.header;
  const size_t point_count = scan.seek_points.size / 8;
  if (point_count == 0 || point_count > static_cast<size_t>(header.mcu_count())) {
    return Status::kBadSeekPoints;
  }
  if (scan.bits->bit_count() >= SeekPoint::kPositionLimit) return Status::kUnsupported;
  kernels_ = &kernels, scan_ = scan, components_ = components;
  stride_ = seek_stride(header.mcu_count(), static_cast<int>(point_count));
  most_piece_mcus_ = kPieceBlocks / header.blocks_per_mcu;
  stretch_mcus_ = std::max(most_piece_mcus_ / stride_, 1) * stride_;
  mcus_ = header.mcus_around(window), mcu_height_ = header.components[0].mcu_height();
  lay_out_planes();
  choose_tables();

  lanes_.scan = scan.bits->data();
  lanes_.bit_count = static_cast<uint32_t>(scan.bits->bit_count());
  for (int lane = 0; lane < kMostLanes; ++lane) {
    // The last window may have ended early.
    if (busy_ >> lane & 1) std::fill_n(lanes_.blocks(lane), 64 * kPieceBlocks, 0);
    lanes_.last[lane] = lanes_.end[lane] = 0;
  }
  busy_ = 0;
  next_row_ = unfinished_row_ = mcus_.y, next_mcu_ = row_start(mcus_.y);
  mcus_left_.assign(mcus_.height, mcus_.width);
  return status_ = Status::kOk;
}

void WindowDecoder::lay_out_planes() {
  // The two rows that are being read, and enough work for the others while one lane is slow.
  const int wanted = 2 + ceil_div(2 * kernels_->lanes, ceil_div(mcus_.width, stretch_mcus_));
  ring_rows_ = power_of_two_from(wanted);
  size_t offsets[3] = {}, total = 0;
  for (int c = 0; c < components_; ++c) {
    const int wide = scan_.header->components[c].mcu_width();
    const int high = scan_.header->components[c].mcu_height();
    // Spare columns take the repeated edge samples; an odd number of cache lines spreads a
    // block's rows over the cache's sets.
    const int stride = round_up(mcus_.width * wide + 2, 64) | 64;
    const int rows = power_of_two_from(ring_rows_ * high);
    planes_[c] = {nullptr, stride, mcus_.x * wide, mcus_.y * high, rows - 1};
    offsets[c] = total + 64;
    total = offsets[c] + static_cast<size_t>(stride) * std::min(rows, mcus_.height * high);
  }
  uint8_t* const samples = samples_.reserve(total);
  for (int c = 0; c < components_; ++c) planes_[c].data = samples + offsets[c];
}

void WindowDecoder::choose_tables() {
  const Header& header = *scan_.header;
  lanes_.tables = scan_.tables->entries();
  TableChoice& choice = lanes_.choice;
  choice.turn = static_cast<uint16_t>(ceil_div(1 << 16, header.blocks_per_mcu));
  for (int block = 0; block < header.blocks_per_mcu; ++block) {
    const Component& component = header.components[header.blocks[block].component];
    constexpr int kUnits = kTableSize / TableChoice::kUnit;
    choice.after_block[choice.place_of(block - 1)] =
        static_cast<uint8_t>(component.dc_slot * kUnits);
    choice.within_block[choice.place_of(block)] = static_cast<uint8_t>(component.ac_slot * kUnits);
  }
}

void WindowDecoder::reach(int y) {
  const int reach_y = scan_.header->chroma_shift_y, end_row = mcus_.y + mcus_.height;
  while (unfinished_row_ < end_row && unfinished_row_ * mcu_height_ <= y + reach_y &&
         status_ == Status::kOk) {
    const int oldest_row = std::min(std::max(y - reach_y, 0) / mcu_height_, unfinished_row_);
    fill_idle_lanes(std::min(oldest_row + ring_rows_, end_row));
    for (uint32_t stopped = kernels_->run_lanes(lanes_, busy_); stopped; stopped &= stopped - 1) {
      // The walk that gave the points passed this scan, so a fault means that they are not its own.
      if (!serve(__builtin_ctz(stopped))) status_ = Status::kBadSeekPoints;
    }
    while (unfinished_row_ < end_row && mcus_left_[unfinished_row_ - mcus_.y] == 0) {
      ++unfinished_row_;
    }
  }
}

void WindowDecoder::fill_idle_lanes(int end_row) {
  const uint32_t all_lanes = ~0u >> (32 - kernels_->lanes);
  while (busy_ != all_lanes && next_row_ < end_row) {
    const int lane = __builtin_ctz(~busy_);
    busy_ |= 1u << lane;
    start_stretch(lane);
    start_piece(lane);
  }
}

void WindowDecoder::start_stretch(int lane) {
  const int number = next_mcu_ / stride_, first = number * stride_;
  const SeekPoint point =
      SeekPoint::unpack(load<uint64_t>(scan_.seek_points.data + size_t{8} * number));
  const int row_end = row_start(next_row_) + mcus_.width;
  // Stretches shrink towards the window's end, so that the lanes finish together. They do so alike
  // at every level, since wrong seek points would otherwise give each level other pixels.
  const int left = row_end - next_mcu_ + (mcus_.y + mcus_.height - 1 - next_row_) * mcus_.width;
  const int length = std::min(ceil_div(left, kMostLanes * stride_) * stride_, stretch_mcus_);
  const int end = std::min(first + length, row_end);
  stretches_[lane] = {next_row_, first, 0, next_mcu_, end, {point.dc[0], point.dc[1], point.dc[2]}};
  lanes_.bit(lane) = static_cast<uint32_t>(point.bit);
  prefetch(lanes_.scan, point.bit / 8, 768);  // a usual stretch
  next_mcu_ = end == row_end ? row_start(++next_row_) : end;
}

void WindowDecoder::start_piece(int lane) {
  Stretch& stretch = stretches_[lane];
  stretch.piece_mcus = std::min(most_piece_mcus_, stretch.end - stretch.mcu);
  if (const int interval = scan_.header->restart_interval) {
    if (stretch.mcu % interval == 0) {
      lanes_.bit(lane) = round_up(lanes_.bit(lane), 8u);
      stretch.dc[0] = stretch.dc[1] = stretch.dc[2] = 0;
    }
    stretch.piece_mcus = std::min(stretch.piece_mcus, interval - stretch.mcu % interval);
  }
  lanes_.last[lane] = -1;
  lanes_.end[lane] =
      static_cast<int16_t>(64 * stretch.piece_mcus * scan_.header->blocks_per_mcu - 1);
}

bool WindowDecoder::serve(int lane) {
  if (lanes_.bit(lane) > lanes_.bit_count) return false;
  if (lanes_.last[lane] < lanes_.end[lane]) {  // a code that has no entry
    const uint64_t bits = peek_bits(lanes_.scan, lanes_.bit(lane));
    const Symbol symbol = scan_.tables->decode(lanes_.table_start(lane) / kTableSize, bits);
    if (symbol.bits == Symbol::kUnknown) return false;
    lanes_.take(lane, symbol, bits);
    if (lanes_.last[lane] < lanes_.end[lane]) return true;
    if (lanes_.bit(lane) > lanes_.bit_count) return false;
  }
  finish_piece(lane);
  const Stretch& stretch = stretches_[lane];
  if (stretch.mcu < stretch.end) {
    start_piece(lane);
  } else {
    busy_ &= ~(1u << lane);
    mcus_left_[stretch.row - mcus_.y] -= stretch.end - stretch.first_wanted;
  }
  return true;
}

void WindowDecoder::finish_piece(int lane) {
  const Header& header = *scan_.header;
  Stretch& stretch = stretches_[lane];
  const int per_mcu = header.blocks_per_mcu, block_count = stretch.piece_mcus * per_mcu;
  int16_t* const blocks = lanes_.blocks(lane);

  for (int c = 0, first = 0; c < components_; ++c) {
    const int count = header.components[c].blocks_wide * header.components[c].blocks_high;
    int dc = stretch.dc[c];
    const auto add_up = [&](auto in_mcu) {
      int16_t* const end = blocks + 64 * block_count;
      for (int16_t* mcu = blocks + 64 * first; mcu < end; mcu += 64 * per_mcu) {
        for (int b = 0; b < in_mcu; ++b) mcu[64 * b] = static_cast<int16_t>(dc += mcu[64 * b]);
      }
    };
    count == 1 ? add_up(std::integral_constant<int, 1>()) : add_up(count);
    stretch.dc[c] = static_cast<int16_t>(dc), first += count;
  }

  const int passed = std::max(stretch.first_wanted - stretch.mcu, 0);
  const int column = mcus_.x + stretch.mcu + passed - row_start(stretch.row);
  BlockRun runs[kMaxBlocksPerMcu];
  int run_count = 0;
  for (int in_mcu = 0; in_mcu < per_mcu && passed < stretch.piece_mcus; ++in_mcu) {
    const McuBlock block = header.blocks[in_mcu];
    if (block.component >= components_) break;
    const Component& component = header.components[block.component];
    const Plane& plane = planes_[block.component];
    const int wide = component.block_width, high = component.block_height;
    uint8_t* const out = plane.at(column * component.mcu_width() + block.column * wide,
                                  stretch.row * component.mcu_height() + block.row * high);
    runs[run_count] = {blocks + 64 * (passed * per_mcu + in_mcu),
                       64 * per_mcu,
                       component.quantizer,
                       out,
                       component.mcu_width(),
                       plane.stride,
                       stretch.piece_mcus - passed};
    if (wide * high == 64) {
      ++run_count;
    } else {
      reduced_inverse_dct(runs[run_count], wide, high);
    }
  }
  kernels_->inverse_dct(runs, run_count);
  const int left_over = run_count == per_mcu ? passed * per_mcu : block_count;
  std::memset(blocks, 0, 64 * left_over * sizeof *blocks);
  stretch.mcu += stretch.piece_mcus;
}

}  // namespace ofpipe
