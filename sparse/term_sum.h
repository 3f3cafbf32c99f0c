// TermSum: the entries of a known pattern, added up from a Jacobian's terms (terms.h).
#pragma once

#include <functional>

#include "lamina/sparse/terms.h"

namespace lamina::internal::sparse {

// Immutable.
class TermSum {
 public:
  // `point` gives the vector of variables from the sources, which are the captures of `terms`. With
  // `symmetric`, both triangles are read from the lower one, so they agree to the bit.
  TermSum(const std::shared_ptr<const TermJacobian>& terms, const std::function<Tensor(Tensors)>& point, Tensors sources, const Pattern& columns, bool symmetric);

  // The entries, column by column, in float64. The sources must lead to the same places.
  Tensor run(Tensors sources) const;
  int64_t passes() const { return passes_; }

 private:
  template <class T>
  void add_up(const T* found, double* entries) const;

  std::function<Tensor(const std::vector<Tensor>&)> compiled_;
  int64_t passes_;
  // For each entry, the position of its first term in the result of the passes, or -1.
  std::vector<int> firsts_;
  // The other terms: the entry, in ascending order, and the position.
  std::vector<std::pair<int, int>> others_;
};

}  // namespace lamina::internal::sparse
