#include "lamina/transforms/gradcheck.h"

#include <functional>
#include <string>

#include "lamina/core/types/pairs.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/jacobian.h"
#include "lamina/transforms/levels/dual_level.h"

namespace lamina::internal {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

// All the floating-point elements, and the parts of the complex ones, in one float64 vector.
Tensor flattened(Tensors tensors) {
  std::vector<Tensor> parts;
  for (const Tensor& x : tensors) {
    if (has_derivative(x.dtype())) parts.push_back(as_pairs(x).flatten().to(DType::kFloat64));
  }
  return parts.empty() ? zeros({0}, DType::kFloat64) : cat(parts);
}

// The tensors with those numbers taken from `flat`, as copies.
TensorList unflattened(const Tensor& flat, Tensors tensors) {
  TensorList copies;
  SymInt start = 0;
  for (const Tensor& x : tensors) {
    Tensor value = x;
    if (has_derivative(x.dtype())) {
      const Shape shape = pair_shape(x.type());
      value = flat.narrow(0, start, product(shape)).reshape(shape);
      start += product(shape);
    }
    copies.push_back(clone(x.is_complex() ? from_pairs(value) : value));
  }
  return copies;
}

Tensor central_differences(const Function& f, const Tensor& x, double step) {
  std::vector<Tensor> columns;
  for (int64_t i = 0; i < x.numel(); ++i) {
    const Tensor offset = zeros_like(x);
    offset[i] = step;
    columns.push_back((f(x + offset) - f(x - offset)) / (2 * step));
  }
  return stack(columns, -1);
}

// Describes a wrong derivative of `f`, if any. `modes` names the derivatives that led to `f`.
std::optional<std::string> mismatch(const Function& f, const Tensor& x, const std::string& modes,
                                    int order, const GradcheckOptions& options) {
  const Tensor expected = central_differences(f, x, options.eps);
  for (const bool forward : {true, false}) {
    const Function derivative = forward ? Function(jacfwd(f)) : Function(jacrev(f));
    const std::string name =
        text(forward ? "forward" : "reverse", modes.empty() ? "" : " over ", modes);
    const Tensor actual = derivative(x);
    const Tensor excess = abs(actual - expected) - (options.atol + options.rtol * abs(expected));
    if (!all(excess <= 0).item<bool>()) {
      const auto worst = argmax(excess).item<int64_t>();
      return text(name, " mode gives ", actual.flatten()[worst].item<double>(),
                  " where finite differences give ", expected.flatten()[worst].item<double>(),
                  ", for output element ", worst / x.numel(), " by input element ",
                  worst % x.numel(), " (counting through all floating-point tensors in order)");
    }
    if (order == 1) continue;
    if (auto deeper = mismatch(derivative, x, name, order - 1, options)) return deeper;
  }
  return std::nullopt;
}

}  // namespace

bool run_gradcheck(const GradcheckOptions& options, Tensors inputs, Body body) {
  if (options.order < 1 || !(options.eps > 0)) fail("gradcheck: order and eps must be positive");
  check_differentiable("gradcheck", inputs, {inputs.size()});
  for (const Tensor& input : inputs) {
    if (!has_derivative(input.dtype()) || real_dtype(input.dtype()) == DType::kFloat64) continue;
    fail("gradcheck: finite differences need float64 or complex128 inputs, and one is ",
         input.type());
  }
  const Function f = [&](const Tensor& flat) {
    const Outputs outputs = body(unflattened(flat, inputs));
    return flattened(Tensors(read_slots(outputs.slots)).first(outputs.primary));
  };
  const Tensor x = flattened(inputs);
  if (x.numel() == 0) return true;
  const std::optional<std::string> problem = mismatch(f, x, "", options.order, options);
  if (problem && options.raise_exception) fail("gradcheck: ", *problem);
  return !problem;
}

}  // namespace lamina::internal
