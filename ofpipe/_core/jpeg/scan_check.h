// Tells whether a JPEG's scans hold all their blocks. libjpeg fills in what is missing.
//
// It takes every Huffman-coded kind, progressive ones too, and follows the symbols as libjpeg does.
#pragma once

#include "kernels/kernels.h"
#include "memory.h"
#include "status.h"

namespace ofpipe {

// kOk, kTruncated, or kUnsupported for a file that it cannot follow. Of the first picture in it.
Status check_scans(const Kernels& kernels, Bytes file);

}  // namespace ofpipe
