#include "lamina/sparse/problem.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "lamina/compiler/cache/compile.h"
#include "lamina/core/dense.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/analysis.h"

namespace lamina::internal::sparse {
namespace {

constexpr int64_t kMostLines = int64_t{1} << 29;
// By default, a chunk has as many passes as make the largest tensor this large, and at least
// kSmallestChunk.
constexpr int64_t kChunkElements = int64_t{1} << 22;
constexpr int64_t kSmallestChunk = 4;

Tensor on_host(const Tensor& x) { return contiguous(untracked(x).to(Device::cpu())); }

}  // namespace

bool Assumption::holds(Tensors sources) const {
  // If this is the last reference to the tensor, the handle that the rule captured was rebound.
  if (!source && captured.impl().references.is_one()) return false;
  const Tensor row_major = on_host(source ? sources[*source] : captured);
  const Dense& before = *as_dense(value);
  return before.numel == 0 ||
         std::memcmp(as_dense(row_major)->bytes(), before.bytes(), before.extent_bytes()) == 0;
}

Problem::Problem(const Settings& settings, std::optional<Recording> recording, Tensors inputs,
                 const Counts& per_argument, Body body)
    : settings_(settings),
      input_types_(types_of(inputs)),
      per_argument_(per_argument),
      recording_(std::move(recording)) {
  set_axes(
      inputs, per_argument,
      recording_ ? recording_->code->result_types() : types_of(floating_results(body(inputs))));
  if (!recording_) return;
  const auto traced = [this, code = recording_->code](const std::vector<Tensor>& point,
                                                      bool reverse, const Tensor& seeds) {
    return sparse::sweep([&](Tensors all) { return call(*code, all); }, axes_, point, reverse,
                         seeds);
  };
  // The compiled graphs differ only in chunk size and strides. A custom function's rules are the
  // user's code, which may read anything, so their calls are checked.
  compiled_ = compile(
      traced, {.dynamic = Dynamic::kNever,
               .recompile_limit = 1024,
               .captures = recording_->has_custom ? Captures::kChecked : Captures::kTrusted});
}

void Problem::set_axes(Tensors inputs, const Counts& per_argument, const TypeList& results) {
  const char* op = settings_.op();
  TypeList variables;
  for (const int argument : settings_.arguments) {
    const size_t first =
        std::accumulate(per_argument.begin(), per_argument.begin() + argument, size_t{0});
    const size_t before = variables.size();
    for (size_t i = first; i < first + per_argument[argument]; ++i) {
      if (inputs[i].is_complex()) check_floating(op, inputs[i]);
      if (!inputs[i].is_floating_point()) continue;
      axes_.variables.push_back(i);
      variables.push_back(inputs[i].type());
    }
    if (variables.size() > before || per_argument[argument] == 0) continue;
    fail(op, ": cannot differentiate by ", inputs[first].type(),
         ", which is not floating point. Convert it with to().");
  }
  if (settings_.hessian && (results.size() != 1 || !results[0].shape.empty())) {
    fail(op, ": the function must return one floating-point 0-dim tensor, and returned ",
         results.size() == 1 ? text(results[0]) : text(results.size(), " floating-point tensors"),
         ".\n  Reduce the result, as with sum().");
  }
  axes_.results = settings_.hessian ? variables : results;
  if (settings_.hessian) objective_ = {results[0].dtype, results[0].device};

  const auto count = [&](const TypeList& types, const char* lines) {
    int64_t total = 0;
    for (const TensorType& type : types) {
      total += std::min<int64_t>(product(type.shape), kMostLines + 1);
      if (type.dtype == DType::kFloat64) axes_.dtype = DType::kFloat64;
      axes_.epsilon = std::max(axes_.epsilon,
                               std::max(epsilon(type.dtype), is_narrow(type.dtype) ? 0x1p-7 : 0));
    }
    if (total > kMostLines) fail(op, ": the matrix has more than ", kMostLines, " ", lines);
    return static_cast<int>(total);
  };
  axes_.rows = count(axes_.results, "rows");
  axes_.columns = count(variables, "columns");
  const std::optional<Pattern>& given = settings_.pattern;
  if (given && (given->width != axes_.rows || given->lines() != axes_.columns)) {
    fail(op, ": the given pattern is ", given->width, " by ", given->lines(),
         ", and the matrix is ", axes_.rows, " by ", axes_.columns);
  }
}

bool Problem::takes(Tensors inputs, const Counts& per_argument) const {
  return per_argument == per_argument_ && types_of(inputs) == input_types_;
}

// `f`, or for a Hessian its gradient.
TensorList Problem::call(ListFunction f, Tensors sources) const {
  if (!settings_.hessian) return f(sources);
  Flags wanted(sources.size());
  for (const size_t i : axes_.variables) wanted[i] = true;
  const TensorList slopes = vjp_lists(f, sources, wanted, {ones({}, objective_)});
  TensorList gradient;
  for (const size_t i : axes_.variables) gradient.push_back(or_zeros(slopes[i], sources[i]));
  return gradient;
}

// The rule of a custom function need not be the gradient of anything.
bool Problem::is_symmetric() const {
  return settings_.hessian && !(recording_ && recording_->has_custom);
}

Finding Problem::find_pattern(Tensors sources) const {
  if (const std::optional<Pattern>& given = settings_.pattern) {
    return {settings_.hessian ? union_of(*given, transposed(*given)) : *given};
  }
  Analysis analysis(settings_.op(), axes_.columns, settings_.max_nonzeros);
  FactsList facts(sources.size());
  int first = 0;
  for (const size_t i : axes_.variables) {
    facts[i] = analysis.variables(first, sources[i].shape());
    first += static_cast<int>(int64_t{sources[i].numel()});
  }
  std::vector<size_t> source_of_constant;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (facts[i].moves) continue;
    if ((i < input_types_.size() || recording_->holds_numbers(i)) &&
        sources[i].is_floating_point()) {
      facts[i] = analysis.parameter(sources[i].shape());
    } else {
      facts[i] = analysis.constant(sources[i]);
      source_of_constant.push_back(i);
    }
  }
  const Subgraph& code = *recording_.value().code;
  const auto gradient = [&](Tensors all) { return call(code, all); };
  std::vector<Set> rows;
  for (const Facts& result : settings_.hessian
                                 ? analysis.follow(analysis.trace(sources, gradient), facts)
                                 : analysis.follow(code.graph(), facts)) {
    const Tensor sets = contiguous(analysis.sets_of(result));
    rows.insert(rows.end(), elements(sets).begin(), elements(sets).end());
  }

  Finding finding = {transposed(analysis.sets.list(rows)), {}, analysis.holds_in_reverse};
  if (is_symmetric())
    finding.columns = intersection_of(finding.columns, transposed(finding.columns));
  for (size_t i = 0; i < analysis.constants.size(); ++i) {
    if (!analysis.relied_on[i]) continue;
    Assumption& assumption = finding.assumptions.emplace_back();
    assumption.value = clone(on_host(analysis.constants[i]));
    if (i < source_of_constant.size()) {
      assumption.source = source_of_constant[i];
    } else {
      assumption.captured = analysis.constants[i];
    }
  }
  return finding;
}

// A custom function may have a rule for only one mode.
bool Problem::can_sweep(Tensors sources, Body body, bool reverse) const {
  if (recording_ && !recording_->has_opaque) return true;
  const auto one_pass = [&](Tensors all) {
    const Tensor seed = zeros({1, reverse ? axes_.rows : axes_.columns}, axes_.dtype);
    return results(sweep_eagerly(all, body, reverse, seed));
  };
  try {
    try {
      const Closure closure(settings_.op(), sources, one_pass);
    } catch (const TraceError&) {
      one_pass(sources);
    }
  } catch (const Error&) {
    return false;
  }
  return true;
}

Passes Problem::plan(Pattern columns, bool may_reverse, Tensors sources, Body body) const {
  Modes modes;
  if (!is_symmetric() && columns.size() > 0) {
    modes.reverse = may_reverse && can_sweep(sources, body, true);
    // If neither mode works, the first forward pass reports the error.
    modes.forward = !modes.reverse || can_sweep(sources, body, false);
  }
  Colouring colouring =
      is_symmetric() ? colour_symmetric_matrix(columns) : colour_matrix(columns, modes);
  const int64_t largest =
      std::max<int64_t>({1, axes_.rows, axes_.columns, recording_ ? recording_->most_elements : 0});
  return {std::make_shared<const Pattern>(std::move(columns)), std::move(colouring), axes_,
          settings_.chunk_size.value_or(std::max(kChunkElements / largest, kSmallestChunk)),
          settings_.pattern.has_value() && settings_.check_pattern};
}

// The variables as one vector.
Tensor Problem::point(Tensors sources) const {
  TensorList variables;
  for (const size_t i : axes_.variables) variables.push_back(sources[i]);
  return joined_flat(std::move(variables));
}

// `call`, from such a vector to one.
Tensor Problem::call_at(const Tensor& point, Tensors sources) const {
  TensorList all = list_of(sources);
  SymInt start = 0;
  for (const size_t i : axes_.variables) {
    all[i] = reshaped(sliced(point, 0, start, all[i].numel()), all[i].shape());
    start += all[i].numel();
  }
  return joined_flat(call(*recording_.value().code, all));
}

std::shared_ptr<const TermSum> Problem::plan_by_terms(const Passes& passes,
                                                      const std::vector<Assumption>& assumptions,
                                                      Tensors sources) const {
  constexpr int64_t kFewPasses = 8;
  if (passes.count() <= kFewPasses || !recording_ || recording_->has_opaque || settings_.pattern ||
      settings_.chunk_size)
    return nullptr;
  const auto differs = [&](const TensorType& type) {
    return type.dtype != axes_.dtype || type.device != axes_.results[0].device;
  };
  if (std::ranges::any_of(axes_.results, differs) ||
      std::ranges::any_of(axes_.variables, [&](size_t i) { return differs(sources[i].type()); }))
    return nullptr;
  const char* op = settings_.op();
  const Closure whole(op, list_of({point(sources)}, sources),
                      [&](Tensors all) { return results(call_at(all[0], all.subspan(1))); });
  if (!whole.captured.empty() || !TermJacobian::has_terms(whole.code->graph())) return nullptr;
  std::shared_ptr<const TermJacobian> terms;
  try {
    terms = std::make_shared<const TermJacobian>(
        op, whole.code, Tensors(), std::min(8 * passes.columns()->size(), settings_.max_nonzeros));
  } catch (const TooLarge&) {
    return nullptr;
  }
  const std::vector<int64_t> sizes = terms->sweep_sizes();
  const int64_t plain_size =
      passes.count() * std::max<int64_t>(axes_.rows, recording_->most_elements);
  if (terms->passes() * 2 > passes.count() ||
      std::reduce(sizes.begin(), sizes.end()) > plain_size || !TermSum::can_hold(sizes))
    return nullptr;
  for (const size_t source : terms->placing_captures()) {
    if (std::ranges::count(assumptions, source, &Assumption::source) == 0) return nullptr;
  }
  return std::make_shared<const TermSum>(
      terms, [this](Tensors all) { return point(all); }, sources, *passes.columns(),
      is_symmetric());
}

Tensor Problem::sweep_eagerly(Tensors sources, Body body, bool reverse, const Tensor& seeds) const {
  const auto f = [&](Tensors all) {
    if (recording_) return (*recording_->code)(all);
    TensorList found = floating_results(body(all));
    if (!settings_.hessian && types_of(found) != axes_.results) {
      fail(settings_.op(), ": the function's results have other types than in its first call");
    }
    return found;
  };
  return sparse::sweep([&](Tensors all) { return call(f, all); }, axes_, sources, reverse, seeds);
}

Tensor Problem::sweep(Tensors sources, Body body, bool reverse, const Tensor& seeds) const {
  return untracked(recording_ ? compiled_({sources.begin(), sources.end()}, reverse, seeds)
                              : sweep_eagerly(sources, body, reverse, seeds));
}

}  // namespace lamina::internal::sparse
