// What norms, deviations and the norm layers are made of. They are accurate at any offset, and
// their squares stay in range.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina::internal {

// `x` less its mean over `dims`, which are sorted and explicit. Equal elements give exact zeros.
Tensor deviations(const Tensor& x, const Dims& dims);

// The norm of a finite order other than 0, of a float32 or float64 tensor.
Tensor power_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim);

// The moments of a float32 or float64 tensor over `dims`, which are kept with size 1.
struct Moments {
  enum Kind : bool { kAboutZero, kCentred };

  // `eps` is what is to be added to the mean square.
  Moments(const Tensor& x, const Dims& dims, Kind kind, double eps);

  // 1 / sqrt(mean_square + eps), in units of 1 / `unit`.
  Tensor inverse_root() const;

  // Has no derivative, and is undefined unless the moments are centred.
  Tensor mean;
  // The elements less their mean, in units of `unit`, and the mean of their squares.
  Tensor values;
  Tensor mean_square;
  // The scale that keeps the squares in range. It has no derivative, and undefined means 1.
  Tensor unit;
  double eps;
};

}  // namespace lamina::internal
