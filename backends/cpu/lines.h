// A contiguous tensor, seen as the lines that run along one of its dims.
#pragma once

#include "lamina/core/dense.h"

namespace lamina::internal::cpu {

// The tensor is [outer, length, inner], so the entries of a line are `inner` apart.
struct Lines {
  Lines(const Dense& x, int64_t dim) : length(x.size(dim)) {
    for (int64_t i = 0; i < dim; ++i) outer *= x.size(i);
    for (int64_t i = dim + 1; i < x.dim(); ++i) inner *= x.size(i);
  }

  // Calls `visit(number, offset of the first entry)` for each line.
  template <class Visit>
  void for_each(Visit visit) const {
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t j = 0; j < inner; ++j) visit(i * inner + j, i * length * inner + j);
    }
  }

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

}  // namespace lamina::internal::cpu
