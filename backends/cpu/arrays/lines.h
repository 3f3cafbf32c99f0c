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

  int64_t count() const { return outer * inner; }
  // The offset of a line's first entry.
  int64_t start(int64_t line) const {
    return inner == 1 ? line * length : line / inner * length * inner + line % inner;
  }

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

}  // namespace lamina::internal::cpu
