// Primitive: the one description of an op for levels and backends. Kernels, fusion, sparsity,
// export and stored graphs read an op's properties here, and keep no lists of their own for them.
//
// Rules are ordinary code on the public ops, and what they call goes to the levels below. They
// must not write in place, and must not read values on the host.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "lamina/core/tensor.h"
#include "lamina/core/types/layout.h"
#include "lamina/dispatch/attributes.h"

namespace lamina::internal {

struct Primitive;
class KernelCall;

using Operands = absl::Span<const Operand>;
using OperandList = absl::InlinedVector<Operand, 4>;

using TypeList = absl::InlinedVector<TensorType, 1>;

// One use of a primitive. It borrows everything.
struct Call {
  const Primitive& primitive;
  Operands operands;
  AttributesRef attributes;
  // For a primitive that `updates`: the caller will not read its handle of operand 0 again, so the
  // result may take that tensor's memory if nothing else refers to it.
  bool donates = false;

  // Whether it has complex operands, which its primitive leaves to `on_complex`.
  inline bool needs_real_ops() const;

  // Operand `i`, which must be a tensor.
  const Tensor& x(size_t i = 0) const {
    if (i >= operands.size() || !operands[i].is_tensor()) fail_operand(i);
    return operands[i].tensor();
  }
  template <class T>
  const T& get() const {
    return attributes.as<T>();
  }

 private:
  [[noreturn]] void fail_operand(size_t i) const;
};

// What a derivative rule is given. An undefined tangent is zero; at least one is defined.
struct JvpCall : Call {
  Tensors outputs;
  Tensors tangents;
  // Whether the tangents are being recorded for reverse mode.
  bool recorded = false;
  // Bit i is set if operand i's tangent is steep: it may have passed through an infinite slope.
  uint32_t steep_operands = 0;
  // The rule sets it if one of its own slopes can be infinite where its operands are finite.
  mutable bool steepens = false;

  bool is_steep(size_t i) const { return (steep_operands >> i & 1) != 0; }
  const Tensor& y(size_t i = 0) const { return outputs[i]; }
  const Tensor& t(size_t i = 0) const { return tangents[i]; }
};

// What a transpose rule is given. The op is linear in the operands that `linear` marks, and of
// those only the type can be read. An undefined cotangent is zero; at least one is defined. The
// caller drops its handles afterwards, so the rule's last use of one may be `dispatch_reusing`.
struct TransposeCall : Call {
  absl::Span<const bool> linear;
  Tensors cotangents;

  const Tensor& cotangent(size_t i = 0) const { return cotangents[i]; }
};

// What a batching rule is given. The operands that `batched` marks, at least one, have the batch as
// an extra dim in front. The attributes still describe one example.
struct BatchCall : Call {
  absl::Span<const bool> batched;
  SymInt size;
};

using Kernel = void (*)(const KernelCall&);

// How a primitive's outputs depend on its operands.
enum class Family : uint8_t {
  kElementwise,
  kFactory,
  kMovement,   // Each element is an operand's, or zero.
  kReduction,  // Along the dims that its attributes name.
  kScan,       // Along the dim of its ScanAttributes.
  kIndexing,   // A gather or a scatter along the dim of its DimAttributes.
  kDiscrete,   // It gives positions or random bits, and has no derivative.
  kMatrixProduct,
  kConvolution,
  kMatrixFunction,  // Each output matrix depends on the whole of its operand matrices.
  kFourier,         // Each element depends on all those along the dims of its FftAttributes.
  kOpaque,          // It holds code, or means something only to whatever runs a graph.
};

// A member of the record that has no default, so that leaving it out does not compile.
template <class T>
struct Required {
  constexpr Required(T value) : value(value) {}
  constexpr operator T() const { return value; }
  T value;
};

// Which operands' values the derivative rule reads, if it is neither linear_jvp nor zero_jvp.
enum class Reads : uint8_t { kEverything, kOtherFactor, kNothing };

// Where zero operands make an element-wise result zero, provided the other operands are finite.
enum class Zeros : uint8_t { kNowhere, kWhereAllAre, kWhereAnyIs, kWhereFirstIs };

// A function of <math.h>. Backends and generated code look its vector and device versions up by
// name.
struct LibraryFunction {
  const char* name = nullptr;
  // A unary function ignores the second argument.
  float (*on_floats)(float, float) = nullptr;
  double (*on_doubles)(double, double) = nullptr;
  // The CPU backend keeps what it has looked up here, by vector width and dtype.
  mutable void* found[3][2] = {};
};

// The scalar function of an element-wise primitive. If it does not exist, the op has its own
// kernels.
struct ScalarDefinition {
  static constexpr int kNoFormula = -1;

  constexpr bool exists() const { return formula != kNoFormula || library.name != nullptr; }
  constexpr bool calls_library(DType dtype) const {
    return library.name != nullptr && is_floating_point(dtype);
  }

  // The categories of dtype that the primitive takes, as a formulas::Domain.
  int domain = 0;
  // The position of a formula in ops/formulas.h. It serves the dtypes that `library` does not.
  int formula = kNoFormula;
  LibraryFunction library;
};

struct Primitive {
  const char* name;
  Required<Family> family;

  // Null if it has no attributes, or none that a file can hold.
  const AttributeSchema* attributes = nullptr;

  // The type of one output. It reads only types and attributes, and throws on those that do not
  // fit.
  TensorType (*infer)(const Call&, int output) = nullptr;

  // Throws if the call breaks a part of the kernel's contract that the public ops guarantee, and
  // that the shape rule therefore leaves unchecked. It runs only on edited and stored graphs.
  void (*validate)(const Call&) = nullptr;

  // The tangent of each output, with that output's type, or undefined for zero. It must be linear
  // in the tangents, and pass them only through primitives that have a transpose, since reverse
  // mode records those very ops. A primitive with no operands has none.
  TensorList (*jvp)(const JvpCall&) = nullptr;

  // For a linear primitive: one entry per operand, holding the cotangent of each linear one.
  TensorList (*transpose)(const TransposeCall&) = nullptr;

  // Every output, with the batch in front. A primitive with no operands has none.
  TensorList (*batch)(const BatchCall&) = nullptr;

  // For a view: the output's layout, given the operand's. If it returns nullopt, the primitive's
  // kernel makes a contiguous copy of the operand, and the view is taken of the copy.
  std::optional<Layout> (*view)(const Call&, const Layout&) = nullptr;

  // For a primitive that is a composite with a faster kernel: the same outputs, from other ops.
  TensorList (*decompose)(const Call&) = nullptr;

  // For an opaque op, such as a loop or a user's function, in place of `infer` and a kernel: the
  // types of any number of outputs, and their values for plain operands.
  TypeList (*infer_opaque)(const Call&) = nullptr;
  TensorList (*run)(const Call&) = nullptr;
  // If set, it does what `run` does and takes over the handles, so that it can update in place.
  TensorList (*consume)(AttributesRef, TensorList operands) = nullptr;
  // If set, it says whether the call prints, and so has to run even if its outputs are unused.
  bool (*prints)(AttributesRef) = nullptr;

  int operand_count = 1;  // -1 for one or more, or for an opaque op, any number
  int output_count = 1;

  Reads derivative_reads = Reads::kEverything;

  // For the element-wise family.
  ScalarDefinition scalar;
  Zeros zeros = Zeros::kNowhere;

  // Whether its kernels may throw for some values, once the shape rule has accepted the call.
  bool can_fail = true;

  // Its output is operand 0 with some elements changed. Its CPU kernel may be given that operand as
  // the output, and then costs only as much as those elements.
  bool updates = false;

  // It advances a generator. Every live level sees it, and no pass merges or removes it.
  bool draws = false;

  // A collective: other processes wait for it. So it runs exactly once and in order, as does its
  // transpose, whether or not this process uses the result.
  bool communicates = false;

  // It exists only on tapes, and no level sees it: a replay calls `run`, which calls other ops.
  bool expands = false;

  // Whether levels and kernels are given its complex operands, as those of views and opaque ops
  // are.
  bool takes_complex = false;

  // For any other primitive: the same call in ops on real and imaginary parts, so that no level
  // needs a complex rule. ops/complex/ sets it. It is null if complex operands are an error.
  mutable TensorList (*on_complex)(const Call&) = nullptr;

  mutable Kernel kernels[kDeviceTypeCount] = {};
};

bool Call::needs_real_ops() const {
  for (const Operand& operand : operands) {
    if (operand.is_complex()) [[unlikely]]
      return primitive.view == nullptr && primitive.run == nullptr && !primitive.takes_complex;
  }
  return false;
}

// For `validate`: throws `what` unless the condition holds.
inline void expect(bool holds, const char* what) {
  if (!holds) fail(what);
}

}  // namespace lamina::internal
