#include "lamina/transforms/levels/dual_level.h"

#include <algorithm>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/tangent.h"

namespace lamina::internal {
namespace {

struct Dual {
  Tensor primal;
  Tangent tangent;
};

// An update is linear in its base and its last operand. Applying it here, with no copy of the
// handles, lets the base's tangent change in place as its value has.
Tangent updated_tangent(const Call& call, absl::Span<const Tangent* const> tangents) {
  const Tangent& base = *tangents.front();
  const Tangent* update = tangents.back();
  check_known(base.value);
  if (update != nullptr) check_known(update->value);
  const Tensor change =
      update != nullptr ? update->value : zeros_of(call.x(tangents.size() - 1).type());
  OperandList operands(call.operands.begin(), call.operands.end());
  operands.front() = base.value;
  operands.back() = change;
  return {dispatch({call.primitive, operands, call.attributes, /*donates=*/true}),
          base.steep || (update != nullptr && update->steep)};
}

class DualLevel final : public Level {
 public:
  DualLevel(const char* transform, Mode mode, const Arguments& arguments)
      : Level(mode == Mode::kForward ? "dual" : "grad", transform, Reach::kOwnTensors),
        mode_(mode),
        arguments_(arguments) {}

  Tensor wrap(Tensor primal, Tangent tangent) const {
    const TensorType& type = primal.type();
    return make_wrapper(type, Dual{std::move(primal), std::move(tangent)});
  }

  Dual unwrap(const Tensor& x) const {
    const Tensor value = current(x);
    const Dual* dual = payload<Dual>(value);
    if (dual != nullptr) check_known(dual->tangent.value);
    return dual != nullptr ? *dual : Dual{snapshot(value), {}};
  }

  TensorList process(const Call& call) override {
    const size_t count = call.operands.size();
    OperandList operands(call.operands.begin(), call.operands.end());
    absl::InlinedVector<const Tangent*, 4> tangents(count);
    for (size_t i = 0; i < count; ++i) {
      const Dual* dual = payload<Dual>(operands[i]);
      if (dual == nullptr) continue;
      operands[i] = dual->primal;
      tangents[i] = &dual->tangent;
    }
    const bool donates = call.donates && tangents[0] != nullptr;
    const Call below{call.primitive, operands, call.attributes, donates};
    TensorList outputs = dispatch_all(below);
    if (is_constant(call.primitive)) return outputs;
    if (donates && mode_ == Mode::kForward)
      return results(wrap(std::move(outputs[0]), updated_tangent(below, tangents)));

    // The tape keeps the rule's coefficients. The user can later write only to operands that this
    // level does not own, so those are snapshotted.
    TensorList saved(mode_ == Mode::kReverse ? count : 0);
    for (size_t i = 0; i < saved.size(); ++i) {
      if (tangents[i] != nullptr || !operands[i].is_tensor()) continue;
      saved[i] = snapshot(operands[i].tensor());
      operands[i] = saved[i];
    }
    TangentList changes = differentiate(below, outputs, tangents, mode_ == Mode::kReverse);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (changes[i].value.defined()) {
        outputs[i] = wrap(std::move(outputs[i]), std::move(changes[i]));
      } else if (outputs.size() > 1) {
        outputs[i] = independent(std::move(outputs[i]));
      }
    }
    return outputs;
  }

  Tensor read(const Tensor& x, const char* /*op*/, const char* /*remedy*/) override {
    return inner_value(x);
  }
  Tensor inner_value(const Tensor& x) const override { return payload<Dual>(x)->primal; }
  void check_write(const char* op, const Tensor& target, const Tensor& /*value*/) const override {
    arguments_.check_write(op, target);
  }

 private:
  Mode mode_;
  const Arguments& arguments_;
};

}  // namespace

DualOutputs push_tangents(const char* transform, Mode mode, Arguments& arguments, Tensors primals,
                          Tensors tangents, Body body) {
  DualLevel level(transform, mode, arguments);
  for (size_t i = 0; i < primals.size(); ++i) {
    if (!tangents[i].defined()) continue;
    arguments.replace(i, level.wrap(snapshot(primals[i]), {tangents[i]}), primals[i].strides());
  }
  DualOutputs result = {body(arguments.inner())};
  for (size_t i = 0; i < result.outputs.slots.size(); ++i) {
    Tensor& output = *result.outputs.slots[i];
    Dual dual = level.unwrap(output);
    output = std::move(dual.primal);
    if (i < result.outputs.primary) result.tangents.push_back(std::move(dual.tangent.value));
  }
  arguments.collect_writes([&](size_t, const Tensor& x) { return level.unwrap(x).primal; });
  return result;
}

void check_differentiable(const char* transform, Tensors leaves, const Counts& per_argument) {
  for (const size_t count : per_argument) {
    const Tensors argument = leaves.first(count);
    leaves.remove_prefix(count);
    if (count == 0 || std::any_of(argument.begin(), argument.end(),
                                  [](const Tensor& x) { return has_derivative(x.dtype()); })) {
      continue;
    }
    fail(transform, ": cannot differentiate by ", argument[0].type(),
         ", which is not floating point. Convert it with to().");
  }
}

void check_types(const char* transform, const char* what, Tensors given, Tensors models) {
  for (size_t i = 0; i < models.size(); ++i) {
    if (given[i].type() == models[i].type()) continue;
    fail(transform, ": ", what, " ", i, " is ", given[i].type(), ", and must be ",
         models[i].type());
  }
}

TensorList finish_derivatives(TensorList derivatives, Tensors models) {
  for (size_t i = 0; i < models.size(); ++i) {
    Tensor& derivative = derivatives[i];
    derivative = derivative.defined() ? independent(std::move(derivative)) : zeros_like(models[i]);
  }
  return derivatives;
}

}  // namespace lamina::internal
