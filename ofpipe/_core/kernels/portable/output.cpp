#include "kernels/levels.h"
#include "memory.h"

namespace ofpipe::portable {
namespace {

uint8_t to_uint8(float value) {
  const float aligned = (value > 0 ? value < 255 ? value : 255 : 0) + 0x1p23f;  // last place 1
  return static_cast<uint8_t>(load<uint32_t>(&aligned));
}

template <class Convert>
void normalize_as(const uint8_t* in, int count, const RowValues& values, void* out,
                  Convert convert) {
  auto* const to = static_cast<decltype(convert(0))*>(out);
  const float* const tables[3] = {values.tables[0], values.tables[1], values.tables[2]};
  int i = 0;
  for (; i + 3 <= count; i += 3) {
    for (int c = 0; c < 3; ++c) to[i + c] = convert(tables[c][in[i + c]]);
  }
  for (; i < count; ++i) to[i] = convert(tables[i % 3][in[i]]);
}

}  // namespace

void interleave(const uint8_t* const* planes, int count, uint8_t* out) {
  const uint8_t *first = planes[0], *second = planes[1], *third = planes[2];
  for (int i = 0; i < count; ++i) {
    out[3 * i] = first[i], out[3 * i + 1] = second[i], out[3 * i + 2] = third[i];
  }
}

void normalize(const uint8_t* in, int count, const RowValues& values, Element element, bool,
               void* out) {
  switch (element) {
    case Element::kUint8:
      std::memcpy(out, in, count);
      return;
    case Element::kFloat32:
      return normalize_as(in, count, values, out, [](float value) { return value; });
    case Element::kFloat16:
      return normalize_as(in, count, values, out, [](float value) { return to_float16(value); });
    case Element::kBfloat16:
      return normalize_as(in, count, values, out, [](float value) { return to_bfloat16(value); });
  }
}

void mix_values(Weighted<float> rows, int count, Element element, bool, void* out) {
  const auto write = [&](auto convert) {
    auto* const to = static_cast<decltype(convert(0))*>(out);
    for (int i = 0; i < count; ++i) {
      to[i] = convert(rows.first[i] * rows.first_weight + rows.second[i] * rows.second_weight);
    }
  };
  switch (element) {
    case Element::kUint8:
      return write([](float value) { return to_uint8(value); });
    case Element::kFloat32:
      return write([](float value) { return value; });
    case Element::kFloat16:
      return write([](float value) { return to_float16(value); });
    case Element::kBfloat16:
      return write([](float value) { return to_bfloat16(value); });
  }
}

void mix_samples(Weighted<uint8_t> rows, int count, const RowValues& values, Element element, bool,
                 void* out) {
  constexpr int kRun = 16 * RowValues::kPeriod;
  for (int start = 0; start < count; start += kRun) {
    float first[kRun], second[kRun];
    const int length = count - start < kRun ? count - start : kRun;
    normalize(rows.first + start, length, values, Element::kFloat32, false, first);
    normalize(rows.second + start, length, values, Element::kFloat32, false, second);
    mix_values({first, second, rows.first_weight, rows.second_weight}, length, element, false,
               static_cast<uint8_t*>(out) + start * element_size(element));
  }
}

void finish_writes() {}

}  // namespace ofpipe::portable
