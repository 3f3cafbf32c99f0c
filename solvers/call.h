// From a solver's typed interface to its method, which works on one real vector.
#pragma once

#include <optional>

#include "lamina/solvers/solution.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina::internal::solvers {

// The elements of all the leaves as one vector, with pairs for the complex ones. Throws unless they
// have one precision and one device.
Tensor packed(const char* op, Tensors leaves);
// Tensors like `models`, from the last dim of `flat`. Its other dims come in front of theirs.
TensorList unpacked_leaves(const Tensor& flat, Tensors models);
// `packed`, for leaves that must have the types of `models`.
Tensor packed_like(const char* op, Tensors leaves, Tensors models);

// Converts between trees like one, and vectors.
template <class Tree>
class Packing {
 public:
  Packing(const char* op, const Tree& tree)
      : op_(op), model_(owned(tree)), leaves_(leaves_of(model_)), start_(packed(op, leaves_)) {}

  const Tensor& start() const { return start_; }
  Owned<Tree> tree(const Tensor& flat) const {
    return with_leaves(model_, unpacked_leaves(flat, leaves_));
  }

  // The leaves of f(front..., tree).
  template <class F, class... Front>
  TensorList leaves(F& f, const Tensor& flat, const Front&... front) const {
    Owned<Tree> x = tree(flat);
    return leaves_of(call_owned(f, front..., x));
  }
  // The same as a vector, for a function whose result is like its argument.
  template <class F, class... Front>
  Tensor mapped(F& f, const Tensor& flat, const Front&... front) const {
    return packed_like(op_, leaves(f, flat, front...), leaves_);
  }

  // From a method's results.
  Solution<Owned<Tree>> solution(Tensors results) const {
    return {tree(results[0]), results[1], results[2], results[3]};
  }

 private:
  const char* op_;
  Owned<Tree> model_;
  TensorList leaves_;
  Tensor start_;
};

// A function of the user's, on vectors. One that was left out gives no tensor.
using Code = ListFunction;
inline TensorList no_code(Tensors /*inputs*/) { return {}; }

}  // namespace lamina::internal::solvers
