#include "lamina/ops/elementwise/family.h"

#include "lamina/ops/support/promotion.h"

namespace lamina::internal::elementwise {

TensorType common_type(const Call& call, size_t first) {
  const char* name = call.primitive.name;
  const Tensor* model = nullptr;
  bool same_shapes = first == 0;
  for (const Operand& operand : call.operands.subspan(first)) {
    if (!operand.is_tensor()) continue;
    if (model == nullptr) {
      model = &operand.tensor();
    } else if (const TensorType& type = operand.tensor().type();
               !identical(type.shape, model->shape()) || type.dtype != model->dtype() ||
               type.device != model->device()) {
      check_same_dtype(name, *model, operand.tensor());
      same_shapes = false;
    }
  }
  if (model == nullptr) fail(name, ": at least one operand must be a tensor");
  if ((call.primitive.scalar.domain >> static_cast<int>(category(model->dtype())) & 1) == 0) {
    fail(name, ": is not defined for ", model->type(), ". Convert it with to().");
  }
  if (same_shapes) return model->type();
  return {broadcast_shape(name, call.operands), model->dtype(), model->device()};
}

TensorType infer(const Call& call, int /*output*/) { return common_type(call, 0); }

// Broadcasting lines dims up from the last, so only the batch dim has to be moved out of the way.
TensorList batch(const BatchCall& call) {
  const size_t count = call.operands.size();
  int64_t full_rank = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!call.operands[i].is_tensor()) continue;
    full_rank = std::max(full_rank, call.x(i).dim() + (call.batched[i] ? 0 : 1));
  }
  TensorList held(count);
  OperandList operands(call.operands.begin(), call.operands.end());
  for (size_t i = 0; i < count; ++i) {
    if (!call.batched[i] || call.x(i).dim() == full_rank) continue;
    Shape shape = call.x(i).shape();
    while (rank(shape) < full_rank) shape = with_dim(std::move(shape), 1, 1);
    held[i] = reshaped(call.x(i), shape);
    operands[i] = held[i];
  }
  return dispatch_all(Call{call.primitive, operands, call.attributes});
}

TensorList in_wide_arithmetic(const JvpCall& call, Tensor (*rule)(const JvpCall&)) {
  const DType dtype = call.y().dtype();
  if (!is_narrow(dtype)) return results(expanded(rule(call), call.y().shape()));
  TensorList held(call.operands.size());
  TensorList tangents(held.size());
  OperandList operands(call.operands.begin(), call.operands.end());
  for (size_t i = 0; i < held.size(); ++i) {
    if (operands[i].is_tensor()) operands[i] = held[i] = call.x(i).to(DType::kFloat32);
    if (call.t(i).defined()) tangents[i] = call.t(i).to(DType::kFloat32);
  }
  const Call widened{call.primitive, operands, call.attributes};
  const TensorList outputs = dispatch_all(widened);
  const JvpCall wide{widened, outputs, tangents, call.recorded, call.steep_operands};
  const Tensor tangent = rule(wide).to(dtype);
  call.steepens = wide.steepens;
  return results(expanded(tangent, call.y().shape()));
}

}  // namespace lamina::internal::elementwise
