// TensorFlow's CropAndResize and its gradients, given where the samples lie.
// No result depends on the number of threads.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ofpipe::ops {

// Dense (count, planes, height, width, depth). NHWC has one plane, and NCHW a depth of one.
// Crops have the layout of their images, or are NCHW.
template <class T>
struct Batch {
  T* data;
  size_t count, planes, height, width, depth;

  size_t row_size() const { return width * depth; }
  size_t size() const { return count * planes * height * row_size(); }
  T* row(size_t item, size_t plane, size_t y) const {
    return data + ((item * planes + plane) * height + y) * row_size();
  }
};

// Crop b shows image indices[b], which must exist, at ys[b * crop height + i] and
// xs[b * crop width + j]. Positions are in pixels and rise or fall within a crop. They may have
// any value: what is not inside the image is not read.
struct Samples {
  const int64_t* indices;
  const float* ys;
  const float* xs;
  bool nearest;
};

// Pixel is float or uint8_t.
template <class Pixel>
void sample(const Batch<const Pixel>& images, const Samples& samples, float fill,
            const Batch<float>& crops, int threads);

void image_gradient(const Batch<const float>& crop_gradient, const Samples& samples,
                    const Batch<float>& result, int threads);

// Writes the gradients of samples.ys and samples.xs.
template <class Pixel>
void position_gradients(const Batch<const float>& crop_gradient, const Batch<const Pixel>& images,
                        const Samples& samples, float* by_y, float* by_x, int threads);

}  // namespace ofpipe::ops
