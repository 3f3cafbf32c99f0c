// Running a step that is not fused, on the kernel that eager code uses.
#pragma once

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal {

// `value` with its sizes in this run.
template <class T>
T sized(T value, SymbolValues& sizes) {
  if (sizes.symbols() != nullptr) map_sizes([&](SymInt size) { return sizes(size); }, value);
  return value;
}

// A tensor that borrows the view's elements from the memory of its buffer.
Tensor borrowed_view(const fusion::BufferView& view, std::byte* buffer, SymbolValues& sizes);

// The call that a step makes in one run.
class PrebuiltCall {
 public:
  using TensorOf = absl::FunctionRef<Tensor(const fusion::BufferView&)>;

  PrebuiltCall(const fusion::Step& step, SymbolValues& sizes, TensorOf tensor_of);
  PrebuiltCall(const PrebuiltCall&) = delete;
  PrebuiltCall& operator=(const PrebuiltCall&) = delete;

  Call call() const { return {*step_.term.primitive, operands_, attributes_}; }

  // For a primitive with a kernel: fills the step's outputs.
  void fill(TensorOf tensor_of, Device device) const;
  // For an opaque one: gives its outputs as dense tensors.
  TensorList results() const;

 private:
  const fusion::Step& step_;
  TensorList inputs_;
  OperandList operands_;
  OwnedAttributes sized_attributes_;
  AttributesRef attributes_;
};

}  // namespace lamina::internal
