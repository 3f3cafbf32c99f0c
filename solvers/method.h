// What the solvers' methods share: traced functions, settings, and the report of a failure.
//
// A method iterates on detached copies of the user's function, and then attaches the derivative.
#pragma once

#include <cmath>

#include "lamina/core/dense.h"
#include "lamina/lamina.h"
#include "lamina/solvers/call.h"
#include "lamina/solvers/ode.h"
#include "lamina/transforms/levels/subgraph.h"
#include "lamina/transforms/script/script.h"

namespace lamina::internal::solvers {

// A traced function, with the tensors that it captured.
struct Bound {
  Bound() = default;
  Bound(SubgraphPtr code, Tensors captured) : code(std::move(code)), captured(list_of(captured)) {}
  // It is absent if `f` gives no tensor.
  Bound(const char* op, Tensors inputs, ListFunction f);
  Bound(const char* op, const Tensor& x, absl::FunctionRef<Tensor(const Tensor&)> f);

  explicit operator bool() const { return code != nullptr; }
  Tensor operator()(const Tensor& x) const { return (*code)(list_of({x}, captured))[0]; }
  Tensor operator()(const Tensor& t, const Tensor& y) const {
    return (*code)(list_of({t, y}, captured))[0];
  }

  // The same, with no derivative by what it captured.
  Bound detached() const;
  // J v and Jᵀ v, for the Jacobian at `x`.
  Tensor times(const Tensor& x, const Tensor& v) const;
  Tensor transposed_times(const Tensor& x, const Tensor& v) const;
  const TensorType& result_type() const { return code->graph().type(code->graph().outputs()[0]); }

  SubgraphPtr code;
  TensorList captured;
};

// The options of any solver. A new field must join `visit_fields` in method.cc.
struct Settings {
  double rtol = 0;
  double atol = 0;
  // A default `atol` must not swamp a problem whose numbers are all small.
  bool atol_is_default = false;
  int64_t max_steps = 0;
  LinearMethod linear = LinearMethod::kAuto;
  bool throws = true;

  // Each of the rest belongs to one solver, and is the option of the same name.
  // For gmres.
  int64_t restart = 0;
  // For least_squares.
  double damping = 0;
  bool geodesic = false;
  // For minimize.
  int64_t history = 0;
  double max_move = 0;
  // For odeint. A `max_step` of 0 stands for the default.
  OdeMethod method = OdeMethod::kExplicit;
  double max_step = 0;
  int64_t event_direction = 0;
};

// `helper` is the second function: the report of progress, a preconditioner or an event.
using Method = TensorList(const Settings&, const Bound& f, const Bound& helper, Tensors operands);

// One call of a solver. The inputs stand for the types that the two functions take.
struct Request {
  Settings settings;
  Code f;
  TensorList f_inputs;
  Code helper;
  TensorList helper_inputs;
  TensorList operands;
  // The types of the method's results.
  TypeList results;
};

// Runs a method. In a checked call of a compiled function, only the user's functions are run again.
TensorList run_method(const Staged& staged, const Request& request);
TensorList run_staged(const char* op, Method* method, Tensors operands, const Shape& settings,
                      absl::Span<const ListFunction> blocks);

template <const char* kOp, Method* kMethod>
constexpr Staged kStagedMethod = {kOp,
                                  [](Tensors operands, const Shape& settings, auto blocks) {
                                    return run_staged(kOp, kMethod, operands, settings, blocks);
                                  },
                                  /*block_count=*/2};

// A request for a Solution of `start`'s type, from a function of such a vector.
Request request_for(const Settings& settings, Code f, const Tensor& start, Code helper,
                    TensorList helper_inputs);

// Runs such a request, with the report of progress as its helper.
TensorList run_with_progress(const Staged& staged, const Settings& settings, Code f,
                             const Tensor& start, const std::optional<Progress>& progress);

// The status of a method that has not ended.
inline constexpr int64_t kRunning = -1;

// What to say for each status but kConverged. Each is a literal, in which "{}" stands for a number.
// It is null for a status that the method never has.
using Failures = std::array<const char*, 3>;

// Turns kRunning into kTooManySteps, and with `settings.throws`, makes `value` depend on a check.
void conclude(const Settings& settings, const Failures& failures, Tensor& status, Tensor& value,
              const Tensor& number);

// 0-dim tensors on the device of `x`: an int64, and one of its dtype.
Tensor count_for(const Tensor& x, int64_t value);
Tensor number_for(const Tensor& x, double value);

// The largest magnitude, which is 0 for an empty vector. NaN wins.
Tensor largest(const Tensor& x);
inline Tensor is_finite(const Tensor& x) { return all(isfinite(x)); }

// `x`, after the report of progress if there is one. A graph keeps the report for the sake of `x`.
inline Tensor reported(const Bound& progress, const Tensor& x, const Tensor& steps,
                       const Tensor& residual) {
  return progress ? x - (progress(steps, residual) - steps) : x;
}

}  // namespace lamina::internal::solvers
