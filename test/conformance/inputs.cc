#include "lamina/test/conformance/inputs.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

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

// Each size that is a key becomes its value.
using SizeChange = std::map<int64_t, int64_t>;

Tensor with_sizes(Tensor x, const SizeChange& change) {
  for (int64_t d = 0; d < x.dim(); ++d) {
    const auto found = change.find(x.size(d));
    if (found == change.end()) continue;
    const auto [from, to] = *found;
    Shape shape = x.shape();
    shape[d] = to;
    x = from == 0 ? zeros(shape, x.options()) : index_select(x, d, arange(to, x.device()) % from);
  }
  return x;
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

std::vector<Values> resized(const Values& inputs) {
  std::set<SizeChange> changes;
  SizeChange doubled;
  SizeChange shortened;
  for (const Tensor& input : inputs) {
    for (const int64_t size : input.shape()) {
      if (size >= 2) doubled[size] = 2 * size;
      if (size >= 3) shortened[size] = size - 1;
      for (const int64_t other : {int64_t{0}, int64_t{1}, size + 1}) {
        if (other != size) changes.insert(SizeChange{{size, other}});
      }
    }
  }
  changes.insert({doubled, shortened});
  changes.erase(SizeChange());
  std::vector<Values> all;
  for (const SizeChange& change : changes) {
    Values& each = all.emplace_back();
    for (const Tensor& input : inputs) each.push_back(with_sizes(input, change));
  }
  return all;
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
