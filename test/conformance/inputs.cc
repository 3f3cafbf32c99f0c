#include "lamina/test/conformance/inputs.h"

#include <algorithm>
#include <cmath>

#include "lamina/lamina.h"

namespace lamina::conformance {
namespace {

enum class Outcome { kNumbers, kNaN, kError };

Outcome outcome_of(const Program& program, const Values& inputs) {
  try {
    for (const Tensor& output : program(fresh(inputs))) {
      if (!output.is_floating_point()) continue;
      for (const double value : output.to_vector<double>()) {
        if (std::isnan(value)) return Outcome::kNaN;
      }
    }
  } catch (const Error&) {
    return Outcome::kError;
  }
  return Outcome::kNumbers;
}

// Best first. Moving elements keeps them in an op's domain, and indices in range; scaling keeps a
// matrix symmetric and definite.
Values changes_of(const Tensor& x, int seed) {
  const Tensor moved = roll(x.flatten(), seed).reshape(x.shape());
  if (x.is_floating_point()) {
    const double less = 1 - 0.11 * seed;
    return {moved * less + 0.013 * seed, moved * less, x * less, moved, x / less};
  }
  if (x.dtype() == DType::kBool) return {moved, logical_not(x)};
  return {moved, x + seed, x - seed, x + 1, x - 1};
}

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.to_vector<double>() == b.to_vector<double>();
}

Values with_input(Values inputs, size_t position, const Tensor& input) {
  inputs[position] = input;
  return inputs;
}

}  // namespace

Values fresh(const Values& inputs) {
  Values clones;
  for (const Tensor& input : inputs) clones.push_back(clone(input));
  return clones;
}

Values varied(const Program& program, const Values& inputs, int seed) {
  const Outcome own = outcome_of(program, inputs);
  Values result = inputs;
  if (own == Outcome::kError) return result;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Tensor& change : changes_of(inputs[i], seed)) {
      if (same_elements(change, inputs[i])) continue;
      if (outcome_of(program, with_input(inputs, i, change)) > own) continue;
      if (outcome_of(program, with_input(result, i, change)) > own) continue;
      result[i] = change;
      break;
    }
  }
  return result;
}

bool error_depends_on_data(const Program& program, const Values& inputs) {
  // Zeros are indices in range, ones are divisors, and the identity is regular and definite.
  for (const int integer : {0, 1}) {
    Values harmless;
    for (const Tensor& x : inputs) {
      if (x.is_floating_point() && x.dim() >= 2) {
        harmless.push_back(eye(x.size(-2), x.size(-1), x.options()).expand(x.shape()));
      } else {
        harmless.push_back(full_like(x, x.is_floating_point() ? 1 : integer));
      }
    }
    if (outcome_of(program, harmless) != Outcome::kError) return true;
  }
  return false;
}

}  // namespace lamina::conformance
