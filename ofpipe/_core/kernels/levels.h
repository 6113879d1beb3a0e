// Declares every kernel once per level.
#pragma once

#include "kernels/kernels.h"

#define OFPIPE_KERNEL(level, result, name, parameters) result name parameters;

namespace ofpipe::portable {
#include "kernels/list.h"
}

namespace ofpipe::avx2 {
#include "kernels/list.h"
}

#undef OFPIPE_KERNEL
