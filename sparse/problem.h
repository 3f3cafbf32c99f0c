// Problem: the function whose Jacobian is wanted, for arguments of one set of types. For a Hessian,
// that is the gradient of the user's.
#pragma once

#include <functional>

#include "lamina/sparse/derivative.h"
#include "lamina/sparse/passes.h"
#include "lamina/sparse/recording.h"

namespace lamina::internal::sparse {

// That a constant has the value on which a pattern rests.
struct Assumption {
  bool holds(Tensors sources) const;

  // One of the sources, or else a tensor that a custom function's rule captured.
  std::optional<size_t> source;
  std::optional<Watch> captured;
  Tensor value;
};

struct Finding {
  Pattern columns;
  std::vector<Assumption> assumptions;
  bool holds_in_reverse = true;
};

// It never changes. Its sources are the leaves of the arguments, and then what was captured. `body`
// is called again only for a function that cannot be traced.
class Problem {
 public:
  // `sources` gets those of this call.
  Problem(const Settings& settings, TreeKey key, Tensors inputs, const Counts& per_argument,
          Body body, TensorList& sources);
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  // The sources of a call, if it is one of this problem.
  std::optional<TensorList> sources_for(const TreeKey& key, Tensors inputs) const;

  Finding find_pattern(Tensors sources) const;
  Passes plan(Pattern columns, bool may_reverse, Tensors sources, Body body) const;
  Tensor sweep(Tensors sources, Body body, bool reverse, const Tensor& seeds) const;

 private:
  void set_axes(Tensors inputs, const Counts& per_argument, const TypeList& results);
  TensorList call(ListFunction f, Tensors sources) const;
  Tensor sweep_eagerly(Tensors sources, Body body, bool reverse, const Tensor& seeds) const;
  bool can_sweep(Tensors sources, Body body, bool reverse) const;
  bool is_symmetric() const;

  const Settings& settings_;
  TreeKey key_;
  TypeList input_types_;
  // Absent if the function cannot be traced.
  std::optional<Recording> recording_;
  Axes axes_;
  // Of the result of a function whose Hessian is wanted.
  TensorOptions objective_;
  std::function<Tensor(const std::vector<Tensor>& sources, bool reverse, const Tensor& seeds)>
      compiled_;
};

}  // namespace lamina::internal::sparse
