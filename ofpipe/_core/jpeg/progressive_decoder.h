// From the scans of a progressive JPEG to the samples of one window, a row of MCUs at a time.
//
// It also takes sequential files that have a scan for each component.
#pragma once

#include "jpeg/coefficient_rows.h"
#include "jpeg/planes.h"

namespace ofpipe {

class ProgressiveDecoder final : public PlaneSource {
 public:
  // Of a file whose frame parse_frame has taken. False for one that is left to Pillow.
  // Unless the file `is_checked`, the first window also reads all that lies below it.
  bool open(const Kernels& kernels, Bytes file, size_t most_scans, bool is_checked);

  // Reads all scans to their ends.
  Status check();

  const ScanBits& bits() const { return list_.bits(); }

  // Prepares for the first `components` components of a window that lies in the image.
  void start(const Header& header, Rect window, int components);

  void reach(int y) override;
  const Plane* planes() const override { return planes_; }

  // After the window's last row.
  Status finish();

 private:
  void lay_out_planes();
  void transform_row(int row);

  const Kernels* kernels_ = nullptr;
  ScanList list_;
  CoefficientRows rows_;
  Scratch samples_;
  Plane planes_[3] = {};
  bool is_checked_ = false;

  // The window in progress.
  const Header* header_ = nullptr;
  Rect mcus_ = {};
  int components_ = 0;
  bool is_cut_ = false;
};

}  // namespace ofpipe
