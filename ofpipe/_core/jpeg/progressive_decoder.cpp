#include "jpeg/progressive_decoder.h"

#include "jpeg/reduction.h"

namespace ofpipe {

bool ProgressiveDecoder::open(const Kernels& kernels, Bytes file, size_t most_scans,
                              bool is_checked) {
  kernels_ = &kernels, is_checked_ = is_checked;
  return list_.assign(kernels, file, most_scans) && list_.is_regular();
}

Status ProgressiveDecoder::check() {
  rows_.start(list_, 0, 0);
  is_checked_ = is_cut_ = false;
  return finish();
}

void ProgressiveDecoder::start(const Header& header, Rect window, int components) {
  header_ = &header, components_ = components, mcus_ = header.mcus_around(window);
  lay_out_planes();
  rows_.start(list_, mcus_.x, mcus_.x + mcus_.width);
  is_cut_ = !rows_.skip_to(mcus_.y);
}

// Two rows of MCUs, since smooth upsampling reads across their border. Spare columns take the
// repeated edge samples.
void ProgressiveDecoder::lay_out_planes() {
  size_t offsets[3] = {}, total = 0;
  for (int c = 0; c < components_; ++c) {
    const int wide = header_->components[c].mcu_width(), high = header_->components[c].mcu_height();
    const int stride = round_up(mcus_.width * wide + 2, 64) | 64;
    const int rows = power_of_two_from(2 * high);
    planes_[c] = {nullptr, stride, mcus_.x * wide, mcus_.y * high, rows - 1};
    offsets[c] = total + 64;
    total = offsets[c] + static_cast<size_t>(stride) * rows;
  }
  uint8_t* const samples = samples_.reserve(total);
  for (int c = 0; c < components_; ++c) planes_[c].data = samples + offsets[c];
}

void ProgressiveDecoder::reach(int y) {
  const int needed = (y + header_->chroma_shift_y) / header_->components[0].mcu_height();
  while (!is_cut_ && rows_.next_row() <= std::min(needed, mcus_.y + mcus_.height - 1)) {
    const int row = rows_.next_row();
    is_cut_ = !rows_.read();
    transform_row(row);
  }
}

void ProgressiveDecoder::transform_row(int row) {
  for (int c = 0; c < components_; ++c) {
    const Component& component = header_->components[c];
    const McuRow::Blocks& blocks = rows_.blocks(c);
    const int wide = component.block_width, high = component.block_height;
    for (int line = 0; line < component.blocks_high; ++line) {
      const BlockRun run = {blocks.at(blocks.first_kept, line),
                            64,
                            component.quantizer,
                            planes_[c].at(planes_[c].x, row * component.mcu_height() + line * high),
                            wide,
                            planes_[c].stride,
                            blocks.end_kept - blocks.first_kept};
      if (wide * high == 64) {
        kernels_->inverse_dct(&run, 1);
      } else {
        reduced_inverse_dct(run, wide, high);
      }
    }
  }
}

Status ProgressiveDecoder::finish() {
  if (is_cut_ || (!is_checked_ && !rows_.skip_to(list_.frame().mcus_high))) {
    return rows_.is_invalid() ? Status::kCorrupt : Status::kTruncated;
  }
  if (rows_.is_invalid()) return Status::kCorrupt;
  is_checked_ = true;
  return Status::kOk;
}

}  // namespace ofpipe
