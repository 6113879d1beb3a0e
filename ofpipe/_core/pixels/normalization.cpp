#include "pixels/normalization.h"

#include <optional>

namespace ofpipe {
namespace {

// The first rounds as a division by 255 does, for every sample. The second is torchvision's v2.
constexpr Scaling kScalings[] = {{3, 1.f / 765}, {1, 1.f / 255}, {1, 1}};

// Rounding leaves a guess from the table's ends at most a few floats off.
constexpr int kMostSteps = 8;

// The float that lies `steps` further from zero.
float stepped(double value, int steps) {
  const auto nearest = static_cast<float>(std::clamp(value, -1e38, 1e38));
  const uint32_t bits = load<uint32_t>(&nearest) + steps;
  return load<float>(&bits);
}

bool gives(const Formula& formula, const float* values) {
  for (int sample = 0; sample < 256; ++sample) {
    const float value = formula(static_cast<float>(sample));
    if (load<uint32_t>(&value) != load<uint32_t>(values + sample)) return false;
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
      if (const Formula formula = {scaling, mean, deviation}; gives(formula, values))
        return formula;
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
    values.mean[i] = normalization.formulas[c].mean;
    values.deviation[i] = normalization.formulas[c].deviation;
    values.tables[i] = normalization.table[c];
  }
  return values;
}

}  // namespace ofpipe
