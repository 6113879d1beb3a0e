// Every kernel, as OFPIPE_KERNEL(source, result, name, parameters). Whoever includes this file
// defines that macro first.
//
// Each kernel has a version in portable/. `source` is vector if it has a twin in vector/ that gives
// the same bytes, and portable if that one version serves all processors. It is wide if the twin
// also gains from vectors of 64 bytes; CMakeLists.txt names those files. Where vectors are that
// wide, the other twins run at 32 bytes.

// Copies a scan without its stuffed zeros, and moves both pointers on. It stops at the end, or at
// a 0xFF that no zero follows.
OFPIPE_KERNEL(vector, void, unstuff, (const uint8_t*& in, const uint8_t* end, uint8_t*& out))
// Runs the lanes until some that have a bit in `busy` reach their end, or a code that has no
// entry, and returns their bits. The others are at their end already.
OFPIPE_KERNEL(wide, uint32_t, run_lanes, (Lanes & lanes, uint32_t busy))
// It leaves zeros in place of the coefficients.
OFPIPE_KERNEL(wide, void, inverse_dct, (const BlockRun* runs, int count))
// Chroma upsampling, from `count` samples. `near` is the row that the output lies in and `far`
// the next closest. The two that double the width also read the samples at -1 and `count`.
OFPIPE_KERNEL(wide, void, upsample_wide, (const uint8_t* near, int count, uint8_t* out))
OFPIPE_KERNEL(wide, void, upsample_high,
              (const uint8_t* near, const uint8_t* far, int rounding, int count, uint8_t* out))
OFPIPE_KERNEL(wide, void, upsample_both,
              (const uint8_t* near, const uint8_t* far, int count, uint8_t* out))
OFPIPE_KERNEL(wide, void, ycbcr_to_rgb,
              (const uint8_t* const* ycbcr, int count, uint8_t* const* rgb))
OFPIPE_KERNEL(vector, void, unfilter, (const FilteredStrip& strip))
// Takes the first byte of each of a pixel's first 1 or 3 samples.
OFPIPE_KERNEL(vector, void, deinterleave,
              (const uint8_t* in, int pixel_size, int sample_size, int count, int planes,
               uint8_t* const* out))
// One row of 1 or 3 planes through the filter.
OFPIPE_KERNEL(wide, void, resize_row,
              (const Filter& filter, const uint8_t* const* in, int planes, uint8_t* const* out))
// The same for several rows, and a filter that has column weights.
OFPIPE_KERNEL(wide, void, resize_strip, (const Filter& filter, const RowStrip& strip))
OFPIPE_KERNEL(wide, void, blend_rows, (const RowBlend& blend, int count, uint8_t* out))
// That and `normalize` past the cache at once, so that the sums hide the wait for memory. `count`
// is a multiple of kStreamedRun, each output starts a cache line, the values have a formula, and
// the element is no kUint8.
OFPIPE_KERNEL(wide, void, blend_and_stream,
              (const RowBlend& blend, int count, const ChannelTarget* targets, int channels,
               Element element))
// The two passes of Resampler. Its rows of floats have room for whole vectors too.
OFPIPE_KERNEL(vector, void, sum_pixels, (const PixelTaps& taps, const uint8_t* in, float* out))
OFPIPE_KERNEL(vector, void, sum_samples, (const SampleTaps& taps, const uint8_t* in, float* out))
OFPIPE_KERNEL(vector, void, sum_rows,
              (const float* const* rows, const float* weights, int taps, Rounding rounding,
               int count, uint8_t* out))
OFPIPE_KERNEL(wide, void, interleave, (const uint8_t* const* planes, int count, uint8_t* out))
// It reads exact lengths. It may write `past_cache`, which spares reading the memory first. Other
// threads see such writes only after finish_writes.
OFPIPE_KERNEL(wide, void, normalize,
              (const uint8_t* in, int count, const RowValues& values, Element element,
               bool past_cache, void* out))
OFPIPE_KERNEL(wide, void, finish_writes, ())
// A whole image of 1 or 3 channels. It reads exact lengths, too.
OFPIPE_KERNEL(vector, void, standardize,
              (const PixelGrid& image, const Selection& selection, const Standardization& how,
               float* out))
OFPIPE_KERNEL(wide, uint32_t, crc32c, (const uint8_t* data, size_t size))

// Augmentation. These change exactly `count` samples where they lie.
OFPIPE_KERNEL(vector, void, look_up, (const uint8_t* table, size_t count, uint8_t* samples))
// base + factor * (sample - base) + bias in floats, cut to a whole number; |factor| <= 256, and the
// bias is 0 or 0.5. The planes follow each other, and share their bases.
OFPIPE_KERNEL(vector, void, enhance,
              (const uint8_t* base, float factor, float bias, size_t count, int planes,
               uint8_t* samples))
// The same with one base for all.
OFPIPE_KERNEL(vector, void, enhance_from,
              (int base, float factor, float bias, size_t count, uint8_t* samples))
// A whole turn is 255.
OFPIPE_KERNEL(vector, void, shift_hue, (int shift, size_t count, uint8_t* const* rgb))
// Also gives the sum.
OFPIPE_KERNEL(vector, uint64_t, luma, (const uint8_t* const* rgb, size_t count, uint8_t* out))
// Filters. They read the neighbours of the first and last sample too. `smooth` is Pillow's.
OFPIPE_KERNEL(vector, void, smooth,
              (const uint8_t* in, ptrdiff_t stride, size_t count, uint8_t* out))
OFPIPE_KERNEL(vector, void, box_blur,
              (const uint8_t* in, ptrdiff_t step, BoxTaps taps, size_t count, uint8_t* out))
// From rows with no gaps, into rows that have room for whole vectors.
OFPIPE_KERNEL(vector, void, blur_down,
              (const uint8_t* in, SymmetricTaps taps, int width, int rows, int16_t* out,
               ptrdiff_t stride))
// Into rows with no gaps, of exact length.
OFPIPE_KERNEL(vector, void, blur_across,
              (const int16_t* in, ptrdiff_t stride, SymmetricTaps taps, int width, int rows,
               uint8_t* out))
OFPIPE_KERNEL(vector, void, pack_pixels, (const uint8_t* const* rgb, int count, uint32_t* out))
// One row of a warp, of exact length. Like Pillow, the two that interpolate round down.
OFPIPE_KERNEL(vector, void, warp_nearest,
              (PackedImage image, FixedLine line, uint32_t fill, int count, uint8_t* const* rgb))
OFPIPE_KERNEL(vector, void, warp_bilinear,
              (PackedImage image, Line line, int count, uint8_t* const* rgb))
OFPIPE_KERNEL(vector, void, warp_bicubic,
              (PackedImage image, Line line, int count, uint8_t* const* rgb))
// These two write as `normalize` does. For kUint8 they clip, and round to even.
OFPIPE_KERNEL(wide, void, mix_values,
              (Weighted<float> rows, int count, Element element, bool past_cache, void* out))
// The same, once both rows are normalized.
OFPIPE_KERNEL(wide, void, mix_samples,
              (Weighted<uint8_t> rows, int count, const RowValues& values, Element element,
               bool past_cache, void* out))
