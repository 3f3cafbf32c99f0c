// Problem: the function whose Jacobian is wanted, for arguments of one set of types. For a Hessian,
// that is the gradient of the user's.
#pragma once

#include <functional>

#include "lamina/sparse/derivative.h"
#include "lamina/sparse/passes.h"
#include "lamina/sparse/recording.h"
#include "lamina/sparse/term_sum.h"

namespace lamina::internal::sparse {

// The assumption that a constant still has the value on which a pattern rests.
struct Assumption {
  bool holds(Tensors sources) const;

  // One of the sources, or else a tensor that a custom function's rule captured.
  std::optional<size_t> source;
  Tensor captured;
  Tensor value;
};

struct Finding {
  Pattern columns;
  std::vector<Assumption> assumptions;
  bool holds_in_reverse = true;
};

// Immutable. Its sources are the leaves of the arguments, and then the captures. `body` is called
// again only for a function that cannot be traced.
class Problem {
 public:
  // There is no recording of a function that cannot be traced.
  Problem(const Settings& settings, std::optional<Recording> recording, Tensors inputs,
          const Counts& per_argument, Body body);
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  // Whether a call's arguments have the types that this problem was made for.
  bool takes(Tensors inputs, const Counts& per_argument) const;
  const std::optional<Recording>& recording() const { return recording_; }

  Finding find_pattern(Tensors sources) const;
  Passes plan(Pattern columns, bool may_reverse, Tensors sources, Body body) const;
  // Null, unless it takes far fewer passes than `passes`, and holds as long as the assumptions do.
  std::shared_ptr<const TermSum> plan_by_terms(const Passes& passes,
                                               const std::vector<Assumption>& assumptions,
                                               Tensors sources) const;
  Tensor sweep(Tensors sources, Body body, bool reverse, const Tensor& seeds) const;

 private:
  void set_axes(Tensors inputs, const Counts& per_argument, const TypeList& results);
  TensorList call(ListFunction f, Tensors sources) const;
  Tensor point(Tensors sources) const;
  Tensor call_at(const Tensor& point, Tensors sources) const;
  Tensor sweep_eagerly(Tensors sources, Body body, bool reverse, const Tensor& seeds) const;
  bool can_sweep(Tensors sources, Body body, bool reverse) const;
  bool is_symmetric() const;

  const Settings& settings_;
  TypeList input_types_;
  Counts per_argument_;
  std::optional<Recording> recording_;
  Axes axes_;
  // The dtype and device of the result, for a Hessian.
  TensorOptions objective_;
  std::function<Tensor(const std::vector<Tensor>& sources, bool reverse, const Tensor& seeds)>
      compiled_;
};

}  // namespace lamina::internal::sparse
