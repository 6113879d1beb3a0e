#include "pixels/normalization.h"

#include <optional>

namespace ofpipe {
namespace {

// The first rounds as a division by 255 does, for every sample. The second is torchvision's v2.
// Kernels take each first factor as a small whole number.
constexpr Scaling kScalings[] = {{3, 1.f / 765}, {1, 1.f / 255}, {1, 1}};

// Rounding leaves a guess from the table's ends at most a few floats off.
constexpr int kMostSteps = 8;

// The float that lies `steps` further from zero.
float stepped(double value, int steps) {
  const auto nearest = static_cast<float>(std::clamp(value, -1e38, 1e38));
  const uint32_t bits = load<uint32_t>(&nearest) + steps;
  return load<float>(&bits);
}

Formula formula_of(Scaling scaling, float mean, float deviation) {
  const float inverse = 1 / deviation;
  return {scaling, mean, deviation, inverse, static_cast<float>(1.0 / deviation - inverse)};
}

// With a division, and as kernels/vector/output.cpp does without one.
bool gives(const Formula& formula, const float* values) {
  for (int i = 0; i < 256; ++i) {
    const float sample = static_cast<float>(i), centred = formula.scaling(sample) - formula.mean;
    const float fused = std::fma(centred, formula.inverse, centred * formula.inverse_rest);
    for (const float value : {formula(sample), fused}) {
      if (load<uint32_t>(&value) != load<uint32_t>(values + i)) return false;
    }
  }
  return true;
}

std::optional<Formula> formula_for(const float* values, Scaling scaling) {
  const double range = double{values[255]} - values[0];
  if (range == 0) return {};
  for (int i = -kMostSteps; i <= kMostSteps; ++i) {
    const float deviation = stepped(scaling(255.f) / range, i);
    for (int j = -kMostSteps; j <= kMostSteps; ++j) {
      const float mean = values[0] == 0 ? 0 : stepped(-double{values[0]} * deviation, j);
      const Formula formula = formula_of(scaling, mean, deviation);
      if (gives(formula, values)) return formula;
    }
  }
  return {};
}

}  // namespace

Normalization normalization_of(const float* table, int channels) {
  Normalization result = {};
  std::memcpy(result.table, table, sizeof result.table);
  for (const Scaling scaling : kScalings) {
    int found = 0;
    for (; found < channels; ++found) {
      const auto formula = formula_for(result.table[found], scaling);
      if (!formula) break;
      result.formulas[found] = *formula;
    }
    result.has_formulas = found == channels;
    if (result.has_formulas) break;
  }
  return result;
}

RowValues row_values(const Normalization& normalization, int channel, bool interleaved) {
  RowValues values;
  values.has_formula = normalization.has_formulas;
  values.scaling = normalization.formulas[0].scaling;
  for (int i = 0; i < RowValues::kPeriod; ++i) {
    const int c = interleaved ? i % 3 : channel;
    const Formula& formula = normalization.formulas[c];
    values.mean[i] = formula.mean, values.deviation[i] = formula.deviation;
    values.inverse[i] = formula.inverse, values.inverse_rest[i] = formula.inverse_rest;
    values.tables[i] = normalization.table[c];
  }
  return values;
}

}  // namespace ofpipe
