// What flows along an edge of an ONNX graph.
//
// ONNX does its shape arithmetic in small tensors. Where their elements follow from constants and
// sizes alone, they are kept on the host as Scalars, which may be symbolic. So they reach
// `reshape` and the like as SymInts, and leave no ops in a trace.
#pragma once

#include <memory>
#include <vector>

#include "lamina/core/base/limits.h"
#include "lamina/core/tensor.h"

namespace lamina::internal::onnx {

// Enough for the pads of a tensor of any rank.
inline constexpr int64_t kMaxKnownElements = 2 * kMaxRank;

// A small tensor whose elements are on the host, in row-major order.
struct Known {
  bool is_symbolic() const;

  TensorType type;
  std::vector<Scalar> elements;
};

class Value {
 public:
  // An optional input that was left out. An undefined tensor is one too.
  Value() = default;
  Value(Tensor tensor) : tensor_(std::move(tensor)) {}
  Value(Known known) : known_(std::make_shared<const Known>(std::move(known))) {}

  // From a plain tensor that never changes. It is known if it is small.
  static Value constant(const Tensor& x);
  // A known 0-dim value.
  static Value of(const Scalar& number, DType dtype = DType::kInt64);
  static Value sequence(std::vector<Tensor> entries);

  bool is_present() const { return tensor_.defined() || known_ || sequence_; }
  bool is_sequence() const { return sequence_ != nullptr; }
  // Null unless it is known, and for `number`, 0-dim too.
  const Known* known() const { return known_.get(); }
  const Scalar* number() const;

  // These throw if it is something else. A known value makes a new tensor each time, since a tensor
  // belongs to the trace that it was made in.
  const TensorType& type() const;
  Tensor tensor() const;
  const std::vector<Tensor>& entries() const;

  // Its elements on the host. Those of an integer tensor become symbols in a trace that has them.
  // A size is limited to ±kFarthest, which is beyond the end of any dim.
  static constexpr int64_t kFarthest = int64_t{1} << 60;
  Shape read_sizes() const;
  SymInt read_size() const;
  std::vector<double> read_numbers() const;

 private:
  Tensor tensor_;
  std::shared_ptr<const Known> known_;
  std::shared_ptr<const std::vector<Tensor>> sequence_;
};

using Values = std::vector<Value>;

}  // namespace lamina::internal::onnx
