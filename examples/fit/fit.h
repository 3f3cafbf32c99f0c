// A least-squares fit, with the uncertainty of its parameters.
#pragma once

#include <functional>
#include <iosfwd>

#include "lamina/lamina.h"

namespace examples {

struct Fit {
  lamina::Tensor parameters;
  lamina::Tensor deviations;  // The parameters' standard deviations.
  double sum_of_squares;
  int64_t steps;
};

// Minimises the sum of squares of `residuals`, which maps a float64 vector to a longer one. It
// reports its progress on `log`, and throws std::runtime_error if it finds no minimum.
Fit fit_model(const std::function<lamina::Tensor(const lamina::Tensor&)>& residuals,
              const lamina::Tensor& start, std::ostream& log);

}  // namespace examples
