#include "lamina/transforms/no_grad.h"

#include "lamina/core/dense.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
namespace internal {
namespace {

// This level owns no tensors. It detaches with an op, so a graph keeps the scope's meaning.
class NoGradLevel final : public Level {
 public:
  NoGradLevel() : Level("no_grad", "NoGrad", Reach::kAmbient) {}

  TensorList process(const Call& call) override {
    OperandList operands(call.operands.begin(), call.operands.end());
    TensorList detached(operands.size());
    for (size_t i = 0; i < operands.size() && &call.primitive != &kDetach; ++i) {
      if (!operands[i].is_tensor()) continue;
      const Tensor& x = operands[i].tensor();
      if (as_plain(x) != nullptr || !has_derivative(x.dtype())) continue;
      detached[i] = dispatch(kDetach, {x});
      operands[i] = detached[i];
    }
    TensorList outputs = dispatch_all(Call{call.primitive, operands, call.attributes});
    // A custom function may have captured a tensor that requires grad.
    for (Tensor& output : outputs) {
      if (is_tracked(output)) output = dispatch(kDetach, {output});
    }
    return outputs;
  }

  Tensor read(const Tensor& x, const char* /*op*/, const char* /*remedy*/) override { return x; }
  Tensor inner_value(const Tensor& x) const override { return x; }
  bool detaches() const override { return true; }
};

}  // namespace
}  // namespace internal

NoGrad::NoGrad() : level_(std::make_unique<internal::NoGradLevel>()) {}
NoGrad::~NoGrad() = default;

}  // namespace lamina
