// Reverse mode: record the linear ops that the derivative rules apply to tangents, and run their
// transposes backwards.
#pragma once

#include <vector>

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/graph.h"
#include "lamina/transforms/calling/invocation.h"

namespace lamina::internal {

// A tangent went into something that has no transpose.
class NotLinearError : public Error {
 public:
  using Error::Error;
};

// A function's derivative at a point, without the tensors that it saved there.
struct Tape {
  // Its inputs are the tangents of all leaves, and its captures the saved tensors.
  Graph graph;
  // For each primary output: its type, and whether it is one of the graph's, or has derivative
  // zero.
  TensorList output_types;
  std::vector<bool> reached;
  // Per node, the op whose derivative the node is part of. Kept only for an Observer.
  std::vector<const char*> origins;
};

struct Recorded {
  Tape tape;
  std::vector<Tensor> saved;
  // The slots hold pure values, which may share memory with `saved`.
  Outputs outputs;
};

// Calls `body` once, and writes back the arguments that it changed.
Recorded record(const char* transform, Tensors primals, const Slots& others, Body body);

// Records `f` itself, which may apply only linear ops to the floating-point ones among its inputs.
// The others are zeros. An undefined result is zero. With `may_write`, `f` is the user's code, and
// may write to a tensor after it has used it.
Recorded record_linear(absl::Span<const TensorType> inputs,
                       absl::FunctionRef<TensorList(Tensors)> f, bool may_write = true);

// The cotangent of each input, or undefined for zero. An undefined cotangent of an output is zero.
// Each saved tensor is released as soon as it has been used.
TensorList pull_back(const Tape& tape, std::vector<Tensor> saved, Tensors cotangents);

// The tangent of each output, or undefined for zero.
TensorList push_forward(const Tape& tape, Tensors saved, Tensors tangents);

}  // namespace lamina::internal
