#include "lamina/transforms/matrix_function.h"

#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/spectral.h"
#include "lamina/transforms/jvp.h"

namespace lamina {

Tensor internal::matrix_function(const Tensor& a, absl::FunctionRef<Tensor(const Tensor&)> f) {
  const auto series = [&](const Tensor& values, bool derivatives) -> internal::ScalarSeries {
    if (!derivatives) return {f(values)};
    const Tensor one = ones_like(values);
    const auto with_slope = [&](const Tensor& x) {
      return jvp([&](const Tensor& y) { return f(y); }, x, one);
    };
    const auto [at, change] = jvp(with_slope, values, one);
    return {std::get<0>(at), std::get<1>(at), std::get<1>(change)};
  };
  return internal::function_of_symmetric("matrix_function", a, series);
}

}  // namespace lamina
