// Real, and Eigen's matrices of it. Bazel: @lamina//real.
//
//   Tensor length(const Tensor& x) { return real_vector<3>(x).norm().tensor(); }
#pragma once

#include <Eigen/Core>

#include "lamina/lamina.h"
#include "lamina/real/scalar.h"

// NOLINTBEGIN(readability-identifier-naming): Eigen's names.
template <>
struct Eigen::NumTraits<lamina::Real> : Eigen::GenericNumTraits<lamina::Real> {
  // An op is dear beside a copy, so Eigen is told to keep what it would otherwise compute twice.
  enum : uint8_t { RequireInitialization = 1, ReadCost = 1, AddCost = 20, MulCost = 20 };

  // Those of double.
  static lamina::Real dummy_precision() { return NumTraits<double>::dummy_precision(); }
  static constexpr int digits10() { return std::numeric_limits<double>::digits10; }
};

// A matrix of doubles, or a double, may meet a matrix of Reals.
template <class Op>
struct Eigen::ScalarBinaryOpTraits<lamina::Real, double, Op> {
  using ReturnType = lamina::Real;
};
template <class Op>
struct Eigen::ScalarBinaryOpTraits<double, lamina::Real, Op> {
  using ReturnType = lamina::Real;
};
// NOLINTEND(readability-identifier-naming)

namespace lamina {
namespace internal {

template <int kRows, int kColumns>
Eigen::Matrix<Real, kRows, kColumns> reals_of(const char* op, const Tensor& x, int64_t dims) {
  const auto fits = [&](int64_t dim, int size) {
    return size == Eigen::Dynamic || x.size(dim) == size;
  };
  if (x.dim() != dims) fail(op, ": needs a ", dims, "-dim tensor, and got ", x.type());
  if (!fits(0, kRows) || (dims == 2 && !fits(1, kColumns))) {
    fail(op, ": a tensor of ", x.type(), " does not have the sizes ",
         dims == 2 ? Shape{kRows, kColumns} : Shape{kRows});
  }
  Eigen::Matrix<Real, kRows, kColumns> matrix;
  matrix.resize(int64_t{x.size(0)}, dims == 2 ? int64_t{x.size(1)} : 1);
  std::vector<Real> elements = Real::elements_of(x);
  for (Eigen::Index i = 0; i < matrix.size(); ++i)
    matrix(i / matrix.cols(), i % matrix.cols()) = std::move(elements[i]);
  return matrix;
}

}  // namespace internal

// The elements that a 1-dim tensor has now.
template <int kSize = Eigen::Dynamic>
Eigen::Matrix<Real, kSize, 1> real_vector(const Tensor& x) {
  return internal::reals_of<kSize, 1>("real_vector", x, 1);
}

// The elements that a 2-dim tensor has now.
template <int kRows = Eigen::Dynamic, int kColumns = Eigen::Dynamic>
Eigen::Matrix<Real, kRows, kColumns> real_matrix(const Tensor& x) {
  return internal::reals_of<kRows, kColumns>("real_matrix", x, 2);
}

// A new tensor with the elements of a matrix or an expression. It has one dim if the matrix is a
// vector at compile time, and otherwise two.
template <class Derived>
Tensor to_tensor(const Eigen::DenseBase<Derived>& matrix) {
  const auto& values = matrix.eval();
  std::vector<Real> elements;
  for (Eigen::Index row = 0; row < values.rows(); ++row) {
    for (Eigen::Index column = 0; column < values.cols(); ++column)
      elements.push_back(values(row, column));
  }
  return Real::stacked(elements, Derived::IsVectorAtCompileTime
                                     ? Shape{values.size()}
                                     : Shape{values.rows(), values.cols()});
}

}  // namespace lamina
