// Clears most files with alpha at a glance. ofpipe/_backends/image_files/rgb_conversion.py judges
// the others.
#pragma once

#include "png/png_decoder.h"

namespace ofpipe {

// True if the open file's colours, with their alpha dropped, are surely what that module gives.
bool needs_no_conversion(const Kernels& kernels, PngDecoder& png, bool has_background);

}  // namespace ofpipe
