#include "lamina/solvers/method.h"

#include <bit>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/script/block.h"

namespace lamina::internal::solvers {
namespace {

// A script holds a solver's settings as a list of sizes, in this order.
template <class S, class Visit>
void visit_fields(S& s, Visit visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(s.rtol, s.atol, s.atol_is_default, s.max_steps, s.linear, s.throws, s.restart, s.damping,
       s.geodesic, s.history, s.max_move, s.method, s.max_step, s.event_direction);
}

// The bits of a number that is not negative are a valid size.
template <class T>
int64_t encoded(T field) {
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<int64_t>(std::abs(field));
  } else {
    return static_cast<int64_t>(field);
  }
}

template <class T>
T decoded(int64_t size) {
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(size);
  } else {
    return static_cast<T>(size);
  }
}

}  // namespace

Bound::Bound(const char* op, Tensors inputs, ListFunction f) {
  const Closure closure(op, inputs, f);
  closure.check_pure(op);
  if (!closure.code->graph().outputs().empty()) *this = {closure.code, closure.captured};
}

Bound::Bound(const char* op, const Tensor& x, absl::FunctionRef<Tensor(const Tensor&)> f)
    : Bound(op, Tensors(&x, 1), [&](Tensors inputs) { return results(f(inputs[0])); }) {}

Bound Bound::detached() const {
  Bound copy = *this;
  for (Tensor& x : copy.captured) {
    if (has_derivative(x.dtype())) x = dispatch(kDetach, {x});
  }
  return copy;
}

Tensor Bound::times(const Tensor& x, const Tensor& v) const {
  const Duals y =
      jvp_lists(*code, list_of({x}, captured), list_of({v}, TensorList(captured.size())));
  return or_zeros(y.tangents[0], y.values[0]);
}

Tensor Bound::transposed_times(const Tensor& x, const Tensor& v) const {
  const Flags wanted = joined_lists(Flags{true}, Flags(captured.size(), false));
  return or_zeros(vjp_lists(*code, list_of({x}, captured), wanted, {v})[0], x);
}

TensorList run_method(const Staged& staged, const Request& request) {
  const char* op = staged.name;
  const Settings& s = request.settings;
  if (!(s.rtol >= 0 && s.atol >= 0))
    fail(op, ": a tolerance must not be negative, and they are ", s.rtol, " and ", s.atol);
  if (s.max_steps < 0) fail(op, ": max_steps must not be negative, and is ", s.max_steps);
  Shape settings = {request.f_inputs.size(), request.helper_inputs.size()};
  visit_fields(s, [&](auto field) { settings.push_back(encoded(field)); });
  const TensorList operands = list_of(request.f_inputs, request.helper_inputs, request.operands);
  ScriptLevel* const script = ScriptLevel::innermost();
  if (script == nullptr) {
    TensorList outputs = staged.run(operands, settings, {request.f, request.helper});
    for (Tensor& output : outputs) output = independent(std::move(output));
    return outputs;
  }
  stage_body(*script, op, types_of(request.f_inputs), request.f);
  stage_body(*script, op, types_of(request.helper_inputs), request.helper);
  return apply_staged(*script, staged, operands, settings, [&] { return request.results; });
}

TensorList run_staged(const char* op, Method* method, Tensors operands, const Shape& settings,
                      absl::Span<const ListFunction> blocks) {
  const int64_t first = settings[0];
  const int64_t second = settings[1];
  Settings s;
  size_t next = 2;
  visit_fields(s, [&]<class T>(T& field) { field = decoded<T>(settings[next++]); });
  const Bound f(op, operands.first(first), blocks[0]);
  const Bound helper(op, operands.subspan(first, second), blocks[1]);
  return method(s, f, helper, operands.subspan(first + second));
}

Request request_for(const Settings& settings, Code f, const Tensor& start, Code helper,
                    TensorList helper_inputs) {
  const TensorType count = {{}, DType::kInt64, start.device()};
  return {settings,
          f,
          {start},
          helper,
          std::move(helper_inputs),
          {start},
          {start.type(), count, count, {{}, start.dtype(), start.device()}}};
}

TensorList run_with_progress(const Staged& staged, const Settings& settings, Code f,
                             const Tensor& start, const std::optional<Progress>& progress) {
  const auto report = [&](Tensors now) {
    return progress ? results((*progress)(now[0], now[1])) : TensorList();
  };
  return run_method(
      staged, request_for(settings, f, start, report, {count_for(start, 0), number_for(start, 0)}));
}

void conclude(const Settings& settings, const Failures& failures, Tensor& status, Tensor& value,
              const Tensor& number) {
  status = where(status == kRunning, SolverStatus::kTooManySteps, status);
  if (!settings.throws) return;
  for (size_t i = 0; i < failures.size(); ++i) {
    if (failures[i] != nullptr) status = status + require(failures[i], status != i + 1, number);
  }
  value = value - status;
}

Tensor count_for(const Tensor& x, int64_t value) { return full({}, value, x.device()); }
Tensor number_for(const Tensor& x, double value) { return full({}, value, x.options()); }

Tensor largest(const Tensor& x) {
  return identical(x.numel(), 0) ? number_for(x, 0) : amax(abs(x));
}

}  // namespace lamina::internal::solvers
