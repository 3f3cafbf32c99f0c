// What a backend sees: dense operands, and outputs to fill. It knows nothing of levels.
#pragma once

#include <string_view>
#include <vector>

#include "lamina/core/dense.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// The shape rule has accepted the call. Inputs have any strides, zero included, and may be empty.
// Outputs are contiguous and not initialised, and at least one is not empty. The output of an
// element-wise kernel may be the very memory of an input of the same type.
class KernelCall {
 public:
  KernelCall(const Call& call, Tensors outputs) : call_(call), outputs_(outputs) {}

  const Primitive& primitive() const { return call_.primitive; }
  size_t input_count() const { return call_.operands.size(); }
  bool is_number(size_t i) const { return !call_.operands[i].is_tensor(); }
  const Scalar& number(size_t i) const { return call_.operands[i].number(); }
  const Dense& input(size_t i = 0) const { return dense(call_.operands[i].tensor()); }
  const Dense& output(size_t i = 0) const { return dense(outputs_[i]); }
  // The dtype of an element-wise call: that of its last tensor, since the first may be a condition.
  DType operand_dtype() const {
    return input(input_count() - (is_number(input_count() - 1) ? 2 : 1)).dtype();
  }
  AttributesRef attributes() const { return call_.attributes; }
  template <class T>
  const T& get() const {
    return call_.get<T>();
  }

 private:
  static const Dense& dense(const Tensor& x) { return static_cast<const Dense&>(x.impl()); }

  const Call& call_;
  Tensors outputs_;
};

// Defines a primitive that backends find through `registered_primitives`, and need not name:
//
//   LAMINA_PRIMITIVE(kSin) = unary(...);
void register_primitive(const Primitive& primitive);
#define LAMINA_PRIMITIVE(name)                                                          \
  extern const Primitive name;                                                          \
  [[gnu::constructor(101)]] static void register_##name() { register_primitive(name); } \
  constinit const Primitive name

// A backend calls this from a function marked LAMINA_REGISTERS_KERNELS, which runs after those
// definitions and before any static initialiser. Its library must be `alwayslink`.
void register_kernel(DeviceType device, const Primitive& primitive, Kernel kernel);
#define LAMINA_REGISTERS_KERNELS [[gnu::constructor(102)]]

// Every primitive that has a kernel on some device.
const std::vector<const Primitive*>& registered_primitives();
// Null if none of those has the name.
const Primitive* find_primitive(std::string_view name);

// Throws if the device's backend is not linked in.
Kernel find_kernel(const Primitive& primitive, Device device);

// Copies `source`, broadcast, into the elements of `destination`, which has any strides. They have
// one dtype and do not overlap. This is the only way that memory in use changes.
using StoreKernel = void(const Dense& destination, const Dense& source);
// Runs that of their device, on pairs if they are complex.
void store(const Dense& destination, const Dense& source);

// Runs a call whose tensors are all dense, given what the shape rule said of its one output.
Tensor execute(const Call& call, const TensorType& type);

// The same for any number of outputs.
TensorList execute_all(const Call& call, absl::Span<const TensorType> types);

}  // namespace lamina::internal
