#include "lamina/compiler/runtime/prebuilt.h"

#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/dispatch/profile.h"

namespace lamina::internal {

Tensor borrowed_view(const fusion::BufferView& view, std::byte* buffer, SymbolValues& sizes) {
  return Dense::borrow(sized(view.type, sizes), sized(view.layout.strides, sizes),
                       buffer + sizes.value_of(view.layout.offset) * element_size(view.type.dtype));
}

PrebuiltCall::PrebuiltCall(const fusion::Step& step, SymbolValues& sizes, TensorOf tensor_of)
    : step_(step), attributes_(step.term.attributes) {
  inputs_.reserve(step.inputs.size());
  for (size_t k = 0; k < step.inputs.size(); ++k) {
    if (step.inputs[k].buffer == fusion::kNone) {
      operands_.emplace_back(sized(step.term.inputs[k].number, sizes));
    } else {
      operands_.emplace_back(inputs_.emplace_back(tensor_of(step.inputs[k])));
    }
  }
  if (sizes.symbols() == nullptr) return;
  sized_attributes_ = OwnedAttributes(attributes_, [&](SymInt size) { return sizes(size); });
  attributes_ = sized_attributes_.get();
}

void PrebuiltCall::fill(TensorOf tensor_of, Device device) const {
  TensorList outputs;
  for (const fusion::BufferView& output : step_.outputs) {
    // A kernel knows its base by the handle.
    const bool is_base = step_.updates && output.buffer == step_.inputs[0].buffer;
    outputs.push_back(is_base ? inputs_[0] : tensor_of(output));
  }
  if (std::ranges::none_of(outputs, [](const Tensor& x) { return as_dense(x)->numel > 0; })) return;
  const Call own = call();
  const Timed timed(own.primitive.name);
  find_kernel(own.primitive, device)(KernelCall(own, outputs));
}

TensorList PrebuiltCall::results() const {
  const RuleScope pure;
  TensorList outputs = step_.term.primitive->run(call());
  for (Tensor& output : outputs) output = current(output);
  return outputs;
}

}  // namespace lamina::internal
