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
  TermSum(const std::shared_ptr<const TermJacobian>& terms,
          const std::function<Tensor(Tensors)>& point, Tensors sources, const Pattern& columns,
          bool symmetric);

  static bool can_hold(const std::vector<int64_t>& sweep_sizes);

  // Runs the passes. The sources must lead to the same places.
  std::vector<Tensor> run(Tensors sources) const;
  // Writes the entries, column by column, from what `run` gave.
  void add_up(const std::vector<Tensor>& parts, double* entries) const;
  int64_t passes() const { return passes_; }

 private:
  template <class T>
  void add_up_from(const std::vector<Tensor>& parts, double* entries) const;

  std::vector<size_t> originals_;
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> compiled_;
  int64_t passes_;
  // A source is one more than the number of a sweep, above this many bits for a position in it. The
  // source 0 holds a zero.
  int position_bits_;
  // The source of each entry's first term, and for the other terms, their entries and sources.
  std::vector<uint32_t> firsts_;
  std::vector<std::pair<int, uint32_t>> others_;
};

}  // namespace lamina::internal::sparse
