// Declares every kernel once per level. `narrower` takes rows that are shorter than a vector.
#pragma once

#include "kernels/kernels.h"

#define OFPIPE_KERNEL(source, result, name, parameters) result name parameters;

namespace ofpipe::portable {
#include "kernels/list.h"
}

namespace ofpipe::v128 {
namespace narrower = portable;
#include "kernels/list.h"
}  // namespace ofpipe::v128

namespace ofpipe::avx2 {
namespace narrower = v128;
#include "kernels/list.h"
}  // namespace ofpipe::avx2

namespace ofpipe::avx512 {
namespace narrower = avx2;
#include "kernels/list.h"
}  // namespace ofpipe::avx512

#undef OFPIPE_KERNEL
