// Householder reflections, in blocks where a matrix is large.
#pragma once

#include "lamina/backends/cpu/linalg/workspace.h"

namespace lamina::internal::cpu {

// Room for `count` reflections of vectors with `rows` elements.
class OwnedReflections : public Reflections {
 public:
  OwnedReflections(int64_t rows, int64_t count, int64_t first_row)
      : Reflections{}, vectors_(rows, count), tau_(count) {
    vectors = vectors_;
    tau = tau_.data();
    shift = first_row;
  }

 private:
  OwnedColumns vectors_;
  Scratch<double> tau_;
};

// Sets the upper triangle of `a` to the R of its QR factorisation, and `out` to the reflections.
void triangularise(const Columns& a, const Reflections& out);

// Sets `q` to the first columns of the product of the reflections.
void form_q(const Reflections& by, const Columns& q);

}  // namespace lamina::internal::cpu
