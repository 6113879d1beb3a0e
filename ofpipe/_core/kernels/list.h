// Every kernel, as OFPIPE_KERNEL(level, result, name, parameters). Whoever includes this file
// defines that macro first.
//
// Each kernel has a version in portable/. `level` is avx2 if it has a twin in avx2/ that gives the
// same bytes, and portable if that one version serves all processors.

// Copies a scan without its stuffed zeros, and moves both pointers on. It stops at the end, or at
// a 0xFF that no zero follows.
OFPIPE_KERNEL(avx2, void, unstuff, (const uint8_t*& in, const uint8_t* end, uint8_t*& out))
// Runs the lanes until some that have a bit in `busy` reach their end, or a code that has no
// entry, and returns their bits. The others are at their end already.
OFPIPE_KERNEL(avx2, uint32_t, run_lanes, (Lanes & lanes, uint32_t busy))
// Into blocks of zeros in natural order. The list is not empty, and is used up.
OFPIPE_KERNEL(avx2, void, place_coefficients, (CoefficientList & list, int count, int16_t* blocks))
OFPIPE_KERNEL(avx2, void, inverse_dct, (const BlockRun& blocks))
// Chroma upsampling, from `count` samples. `near` is the row that the output lies in and `far`
// the next closest. The two that double the width also read the samples at -1 and `count`.
OFPIPE_KERNEL(avx2, void, upsample_wide, (const uint8_t* near, int count, uint8_t* out))
OFPIPE_KERNEL(avx2, void, upsample_high,
              (const uint8_t* near, const uint8_t* far, int rounding, int count, uint8_t* out))
OFPIPE_KERNEL(avx2, void, upsample_both,
              (const uint8_t* near, const uint8_t* far, int count, uint8_t* out))
OFPIPE_KERNEL(avx2, void, ycbcr_to_rgb,
              (const uint8_t* const* ycbcr, int count, uint8_t* const* rgb))
// One row of 1 or 3 planes through the filter.
OFPIPE_KERNEL(avx2, void, resize_row,
              (const Filter& filter, const uint8_t* const* in, int planes, uint8_t* const* out))
// The weighted sum of `taps` rows; `rows` and `weights` are padded to an even length.
OFPIPE_KERNEL(avx2, void, blend_rows,
              (const uint8_t* const* rows, const int16_t* weights, int taps, int shift, int count,
               uint8_t* out))
// The two passes of Resampler. Its rows of floats have room for whole vectors too.
OFPIPE_KERNEL(avx2, void, sum_pixels, (const PixelTaps& taps, const uint8_t* in, float* out))
OFPIPE_KERNEL(avx2, void, sum_rows,
              (const float* const* rows, const float* weights, int taps, Rounding rounding,
               int count, uint8_t* out))
OFPIPE_KERNEL(avx2, void, interleave, (const uint8_t* const* planes, int count, uint8_t* out))
// It may write `past_cache`, which spares reading the memory first. Other threads see such
// writes only after finish_writes.
OFPIPE_KERNEL(avx2, void, normalize,
              (const uint8_t* in, int count, const Affine& affine, Element element, bool past_cache,
               void* out))
OFPIPE_KERNEL(avx2, void, finish_writes, ())
// A whole image of 1 or 3 channels. It reads exact lengths, too.
OFPIPE_KERNEL(avx2, void, standardize,
              (const PixelGrid& image, const Selection& selection, const Standardization& how,
               float* out))
OFPIPE_KERNEL(avx2, uint32_t, crc32c, (const uint8_t* data, size_t size))
