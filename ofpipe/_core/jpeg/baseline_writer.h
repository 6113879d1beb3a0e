// Writes a JPEG's coefficients again, as one baseline scan with optimal Huffman tables.
#pragma once

#include <optional>
#include <vector>

#include "kernels/kernels.h"
#include "memory.h"

namespace ofpipe {

// The new file has the same pixels and metadata, and three components: a gray image gets chroma of
// zeros. Nothing for a file that the core does not decode, or whose values baseline cannot hold.
std::optional<std::vector<uint8_t>> as_baseline(const Kernels& kernels, Bytes file,
                                                size_t most_scans);

}  // namespace ofpipe
