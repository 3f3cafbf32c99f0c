#include "lamina/test/property/check.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina::property {
namespace {

using enum Transform;
using Numbers = std::vector<double>;

// These are relative to the largest value, or 1.
constexpr double kRounding = 1e-10;
constexpr double kDifferenceError = 1e-6;
constexpr double kKink = 1e-4;
constexpr double kSteep = 1e6;
constexpr double kSteps[] = {1e-5, 1e-6, 1e-7};
constexpr int kMostPoints = 16;
constexpr int64_t kMostResults = 400;

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct Unsettled : Fault {
  using Fault::Fault;
};

// All elements in one list, so that the reference is plain arithmetic.
Numbers numbers_of(const Values& tensors) {
  Numbers all;
  for (const Tensor& x : tensors) {
    const Numbers elements = x.to_vector<double>();
    all.insert(all.end(), elements.begin(), elements.end());
  }
  return all;
}

Values clones_of(Values tensors) {
  for (Tensor& x : tensors) x = clone(x);
  return tensors;
}

double inner_product(const Numbers& a, const Numbers& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Empty if they agree. NaN agrees with nothing, and an infinity only with itself.
std::string difference(const char* what, const Numbers& actual, const Numbers& expected,
                       double tolerance) {
  double scale = 1;
  for (const double value : expected) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= tolerance * scale)
      continue;
    return absl::StrFormat("element %d of the %s is %.12g, not %.12g", i, what, actual[i],
                           expected[i]);
  }
  return "";
}

void expect_equal(const char* what, const Values& actual, const Values& expected) {
  const Numbers reference = numbers_of(expected);
  const std::string text = difference(what, numbers_of(actual), reference, kRounding);
  if (text.empty()) return;
  if (!std::ranges::all_of(reference, [](double value) { return std::isfinite(value); })) {
    throw Unsettled(absl::StrCat("the reference for the ", what, " is not finite"));
  }
  throw Fault(text);
}

void expect_types(const Values& results, const Shapes& shapes) {
  if (results.size() != shapes.size()) {
    throw Fault(absl::StrCat("there are ", results.size(), " results, not ", shapes.size()));
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (results[i].shape() == shapes[i] && results[i].dtype() == DType::kFloat64) continue;
    std::ostringstream text;
    text << "result " << i << " is a " << results[i].type() << ", not a float64" << shapes[i];
    throw Fault(text.str());
  }
}

Values loop(const Layer& layer, const Subject& inner, const Values& x, const Shapes& shapes) {
  Values results;
  for (const Shape& shape : shapes) results.push_back(zeros(shape, DType::kFloat64));
  for (int64_t e = 0; e < layer.batch_size; ++e) {
    Values example;
    for (size_t i = 0; i < x.size(); ++i) {
      const std::optional<int64_t> dim = mapped_dim(layer, inner, i);
      example.push_back(dim ? x[i].select(*dim, e) : x[i]);
    }
    const Values row = inner.function(example);
    for (size_t i = 0; i < row.size(); ++i) results[i].select(layer.out_dim, e).copy_(row[i]);
  }
  return results;
}

// The difference quotient of all outputs between two distances of the layer's arguments along
// `direction`.
Numbers slope(const Layer& layer, const Subject& inner, const Values& x, const Values& direction,
              double from, double to) {
  const std::vector<size_t> positions = arguments_of(layer, inner);
  const auto at = [&](double distance) {
    Values moved(x.begin(), x.begin() + std::ssize(inner.inputs));
    for (size_t k = 0; k < positions.size(); ++k) {
      moved[positions[k]] = add(x[positions[k]], direction[k], distance);
    }
    return numbers_of(inner.function(moved));
  };
  Numbers result = at(to);
  const Numbers behind = at(from);
  for (size_t i = 0; i < result.size(); ++i) result[i] = (result[i] - behind[i]) / (to - from);
  return result;
}

Numbers jacobian_times(const Values& jacobians, const Shapes& outputs, const Numbers& direction) {
  Numbers product;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Numbers rows = jacobians[i].to_vector<double>();
    auto row = rows.begin();
    for (SymInt r = 0; r < count_of(outputs[i]); ++r, row += std::ssize(direction)) {
      product.push_back(std::inner_product(direction.begin(), direction.end(), row, 0.0));
    }
  }
  return product;
}

// Elements that share memory are equal, which can put a point exactly on a kink.
bool has_ties(const Values& x) {
  Numbers all = numbers_of(x);
  std::ranges::sort(all);
  return std::ranges::adjacent_find(all) != all.end();
}

// A gradient or a Jacobian is judged by its product with a random direction.
void expect_derivative(const Layer& layer, const Subject& inner, const Values& x,
                       const Values& results, uint64_t seed) {
  const Values extra(x.begin() + std::ssize(inner.inputs), x.end());
  Shapes variables;
  for (const size_t i : arguments_of(layer, inner)) variables.push_back(inner.inputs[i]);
  const Values direction = layer.transform == kJvp ? extra : samples(variables, ~seed);

  Numbers claimed;
  std::optional<Numbers> weights;
  if (layer.transform == kJvp) {
    claimed = numbers_of({results.begin() + std::ssize(inner.outputs), results.end()});
  } else if (layer.transform == kVjp || layer.transform == kGrad) {
    claimed = {inner_product(numbers_of(results), numbers_of(direction))};
    weights = numbers_of(layer.transform == kVjp ? extra : loss_weights(inner.outputs));
  } else {
    claimed = jacobian_times(results, inner.outputs, numbers_of(direction));
  }

  std::string text;
  Numbers previous;
  bool settled = false;
  for (const double step : kSteps) {
    Numbers found = slope(layer, inner, x, direction, -step, step);
    if (weights) found = {inner_product(found, *weights)};
    text = difference("derivative", claimed, found, kDifferenceError);
    if (text.empty()) return;
    settled = !previous.empty() && difference("", previous, found, kDifferenceError / 4).empty();
    previous = found;
  }
  const bool smooth = difference("", slope(layer, inner, x, direction, -kSteps[1], 0),
                                 slope(layer, inner, x, direction, 0, kSteps[1]), kKink)
                          .empty();
  const bool steep = std::ranges::any_of(previous, [](double d) { return std::abs(d) > kSteep; });
  if (settled && smooth && !steep && !has_ties(x)) throw Fault(text);
  throw Unsettled(text);
}

void check_layer(const Layer& layer, const Subject& inner, const Subject& outer, uint64_t seed,
                 Layouts layouts) {
  const Values given = strided_samples(outer.inputs, seed, layouts);
  const Values twin = strided_samples(outer.inputs, seed, layouts);
  const Values results = outer.function(given);
  expect_types(results, outer.outputs);
  if (layer.transform == kVmap) {
    expect_equal("results", results, loop(layer, inner, twin, outer.outputs));
  } else if (layer.transform >= kFunctionalize) {
    expect_equal("results", results, inner.function(twin));
  } else {
    if (has_ties(twin)) {
      expect_equal("results on inputs that share memory", results, outer.function(clones_of(twin)));
    }
    expect_derivative(layer, inner, twin, results, seed);
    if (layer.transform == kJvp || inner.writes_inputs) {
      const Values values = inner.function({twin.begin(), twin.begin() + std::ssize(inner.inputs)});
      if (layer.transform == kJvp) expect_equal("values", results, values);
    }
  }
  expect_equal("inputs after the call", given, twin);
}

// The results of a trace share memory as those of a plain call do, and all others share none.
void check_sharing(const Layer& layer, const Subject& inner, const Subject& outer, uint64_t seed) {
  const Values given = samples(outer.inputs, seed);
  const Values results = outer.function(given);
  const bool is_trace = layer.transform >= kFunctionalize;
  const Values twin = is_trace ? samples(outer.inputs, seed) : clones_of(given);
  const Values expected = is_trace ? inner.function(twin) : clones_of(results);
  for (size_t i = 0; i < results.size(); ++i) {
    try {
      expected[i].add_(1);
    } catch (const Error&) {
      continue;  // It shows an element in several places.
    }
    results[i].add_(1);
  }
  expect_equal("results after a write to each", results, expected);
  expect_equal("inputs after a write to each result", given, twin);
}

bool is_large(const Subject& subject) {
  SymInt count = 0;
  for (const Shape& shape : subject.outputs) count += count_of(shape);
  return count > kMostResults;
}

}  // namespace

Verdict judge_layer(const Layer& layer, const Subject& inner, const Subject& outer, uint64_t seed,
                    Layouts layouts) {
  Verdict verdict;
  for (; verdict.unsettled < kMostPoints; ++verdict.unsettled) {
    try {
      check_layer(layer, guarded(layer, inner), outer, seed + verdict.unsettled,
                  verdict.unsettled == 0 ? layouts : Layouts());
      check_sharing(layer, guarded(layer, inner), outer, seed + verdict.unsettled);
      verdict.fault.clear();
      break;
    } catch (const Unsettled& fault) {
      verdict.fault = fault.what();
    } catch (const std::exception& fault) {
      verdict.fault = fault.what();
      break;
    }
  }
  return verdict;
}

Verdict judge(const Subject& program, const Stack& stack, uint64_t seed) {
  Verdict verdict;
  Subject inner = program;
  Layouts layouts = {.repeats = !program.writes_inputs, .overlaps = true};
  for (const Layer& layer : stack) {
    // The other transforms take their arguments for independent values.
    if (program.writes_inputs && layer.transform != kCompile && layer.transform != kFunctionalize) {
      layouts.overlaps = false;
    }
    try {
      Subject outer = transformed(layer, inner);
      if (verdict.depth > 0 && is_large(outer)) break;
      const Verdict own = judge_layer(layer, inner, outer, seed, layouts);
      verdict.fault = own.fault;
      verdict.unsettled += own.unsettled;
      inner = std::move(outer);
    } catch (const std::exception& error) {
      verdict.fault = error.what();
    }
    ++verdict.depth;
    if (!verdict.fault.empty()) break;
  }
  return verdict;
}

std::string fault_of(const ListFunction& f, const Shapes& inputs, bool writes_inputs,
                     const Stack& stack, uint64_t seed) {
  Subject program = {.function = f, .inputs = inputs, .writes_inputs = writes_inputs};
  for (const Tensor& output : f(samples(inputs, 0))) program.outputs.push_back(output.shape());
  return judge(program, stack, seed).fault;
}

}  // namespace lamina::property
