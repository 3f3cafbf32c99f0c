// Sums of like terms, which are differentiated term by term.
#include "test/sparse/compare.h"

namespace lamina::test {
namespace {

// Every point is joined to the first two, and to a few others.
Tensor ends(int64_t step) { return (arange(120) * step + 1) % 40; }
Tensor starts() { return cat({floor_divide(arange(80), 40), arange(40)}); }

Tensor stretches(X x, X from, X to) { return sqrt(sum(square(x[from] - x[to]), -1) + 1); }

TEST(Terms, AHessianTakesAsManyPassesAsATermHasVariables) {
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) {
    const Tensor x = wave({40, 3}, 1, dtype);
    const Tensor from = starts();
    const Tensor to = (from + 1 + square(arange(120)) % 37) % 40;
    const Function energy = [&](X at) { return sum(stretches(at, from, to)); };
    const auto second = sparse_hessian(energy);
    const Tensor found = dense_of(second(x));
    EXPECT_EQ(second.passes(), 6);
    EXPECT_TRUE(close(found.to(dtype), dense_hessian(energy, x)));
    EXPECT_TRUE(close(found, found.t(), 0));
  }
}

TEST(Terms, NewIndicesAndWeightsAreSeen) {
  const Tensor x = wave({40, 3}, 1);
  const Tensor from = starts();
  const Tensor to = ends(7);
  const Tensor weights = zeros({120}, x.options());
  const Function forces = [&](X at) {
    return index_add(sin(at[0][0]) * at.select(1, 1), 0, to, weights * stretches(at, from, to));
  };
  const auto first = sparse_jacobian(forces);
  for (const int64_t step : {7, 7, 3, 0, 7}) {
    to.copy_(ends(step));
    EXPECT_TRUE(close(dense_of(first(x)), dense_jacobian(forces, x)));
    weights.add_(wave({120}, 2));
  }
}

TEST(Terms, IndicesMayComeFromTheVariablesOrAParameter) {
  const Tensor x = wave({40, 3}, 1);
  const Tensor from = starts();
  const auto energy = [&](X at, X shift) {
    return sum(stretches(at, from, (ends(7) + (shift * 9).to(DType::kInt64)) % 40)) +
           sum(cos(at[argmax(at, 0)]));
  };
  const auto second = sparse_hessian(energy);
  for (const double shift : {0.0, 1.0, -1.0}) {
    const Function at_shift = [&](X at) { return energy(at, f64(shift)); };
    EXPECT_TRUE(close(dense_of(second(x + shift * x * x, f64(shift))),
                      dense_hessian(at_shift, x + shift * x * x)));
  }
}

}  // namespace
}  // namespace lamina::test
