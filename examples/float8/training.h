// A small network that learns to tell two spirals apart, with its matrix products' operands rounded
// to float8 as accelerators do it.
#pragma once

#include <iosfwd>

#include "lamina/lamina.h"

namespace examples {

// `x` after a round trip through float8_e4m3fn, scaled so that its largest element uses the whole
// range. Rounding has no useful derivative, so the gradient passes straight through, by way of the
// wider range of float8_e5m2.
lamina::Tensor through_float8(const lamina::Tensor& x);

struct Trained {
  double loss;
  // On points that it was not trained on.
  double accuracy;
};

// The same seed gives both precisions the same data and starting weights.
Trained train(bool in_float8, int steps, std::ostream& log);

}  // namespace examples
