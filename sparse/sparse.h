// Sparse Jacobians and Hessians, as Eigen matrices. Bazel: @lamina//sparse.
//
//   auto jacobian = sparse_jacobian(residual);
//   Eigen::SparseMatrix<double> matrix = jacobian(u, parameters);
//   jacobian.into(matrix, next_u, parameters);
//
// The columns are the floating-point elements of the chosen arguments, and the rows those of the
// result: argument by argument, each tensor by tensor as tree_leaves lists them, and each of those
// in row-major order. As in `grad`, the template arguments choose the arguments.
#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>

#include <Eigen/SparseCore>

#include "lamina/sparse/derivative.h"

namespace lamina {

// The options of `sparse_jacobian` and `sparse_hessian`.
struct SparseOptions {
  // Where the matrix may be other than zero: at the stored entries, whatever their values. If set,
  // none is searched for, and the function need not be traceable. For a Hessian, a triangle will
  // do.
  std::optional<Eigen::SparseMatrix<bool>> pattern;
  // Whether each call tests a given pattern with one more pass, and throws if it lacks an entry.
  bool check_pattern = true;
  // A pattern with more entries is refused. At most 1,000,000,000.
  int64_t max_nonzeros = 50'000'000;
  // Runs at most this many passes at once. Unless it is set, it follows from the sizes.
  std::optional<int64_t> chunk_size;
};

namespace internal::sparse {

inline Settings settings_of(bool hessian, std::vector<int> arguments,
                            const SparseOptions& options) {
  if (arguments.empty()) arguments = {0};
  Settings settings = {hessian,
                       std::move(arguments),
                       std::nullopt,
                       options.check_pattern,
                       options.max_nonzeros,
                       options.chunk_size};
  if (!options.pattern) return settings;
  const Eigen::SparseMatrix<bool>& given = *options.pattern;
  Pattern& columns = settings.pattern.emplace(Pattern{static_cast<int>(given.rows())});
  for (Eigen::Index j = 0; j < given.cols(); ++j) {
    for (Eigen::SparseMatrix<bool>::InnerIterator entry(given, j); entry; ++entry) {
      columns.indices.push_back(entry.index());
    }
    std::sort(columns.indices.begin() + columns.starts.back(), columns.indices.end());
    columns.end_line();
  }
  return settings;
}

// Gives `matrix` the pattern. False if it had it already.
template <class T>
bool set_pattern(Eigen::SparseMatrix<T>& matrix, const Pattern& columns) {
  if (matrix.rows() == columns.width && matrix.cols() == columns.lines() && matrix.isCompressed() &&
      std::equal(columns.starts.begin(), columns.starts.end(), matrix.outerIndexPtr()) &&
      std::equal(columns.indices.begin(), columns.indices.end(), matrix.innerIndexPtr())) {
    return false;
  }
  Eigen::SparseMatrix<T> made(columns.width, columns.lines());
  made.resizeNonZeros(columns.size());
  std::copy(columns.starts.begin(), columns.starts.end(), made.outerIndexPtr());
  std::copy(columns.indices.begin(), columns.indices.end(), made.innerIndexPtr());
  matrix.swap(made);
  return true;
}

}  // namespace internal::sparse

// What sparse_jacobian and sparse_hessian give. It takes the function's arguments, from any thread
// but not inside a transform. Copies share what they have found.
//
// The first call finds the pattern, colours it and compiles the passes. The pattern holds for all
// values of the floating-point arguments. It may rest on the values of captured tensors and of
// integer and bool arguments: each call compares those, and looks again if one has changed. Each
// call also runs the function's host code, as a checked call of `compile` does, and starts afresh
// if that asks for other ops. A number that has changed becomes a run-time value.
template <class F, int... kArguments>
class SparseDerivative {
 public:
  // The matrix, compressed, with every entry of the pattern stored, even where it is zero.
  template <class... Args>
  Eigen::SparseMatrix<double> operator()(const Args&... args) const {
    Eigen::SparseMatrix<double> matrix;
    into(matrix, args...);
    return matrix;
  }

  // Writes the derivative into a matrix of double or float. If `matrix` has the pattern already,
  // only its values change. Otherwise it is rebuilt, and the result is true: a solver must then
  // analyse it again. After an error, the matrix is as it was.
  template <std::floating_point T, class... Args>
  bool into(Eigen::SparseMatrix<T>& matrix, const Args&... args) const {
    using namespace internal;  // NOLINT(google-build-using-namespace)
    using Inputs = std::tuple<Owned<const Args>...>;
    // Instantiates `pick` for its static_asserts on the chosen arguments.
    static_cast<void>(&Select<kArguments...>::template pick<Args...>);
    const Inputs inputs(owned(args)...);
    const Invocation body(inputs, unpacked(shared_->f));
    const auto [columns, write] =
        shared_->derivative.evaluate(leaves_of(inputs), leaf_counts(inputs), body);
    std::vector<double> wide(std::same_as<T, double> ? 0 : columns->size());
    const bool rebuilt = internal::sparse::set_pattern(matrix, *columns);
    if constexpr (std::same_as<T, double>) {
      write(matrix.valuePtr());
    } else {
      write(wide.data());
      std::ranges::transform(wide, matrix.valuePtr(),
                             [](double value) { return static_cast<T>(value); });
    }
    return rebuilt;
  }

  // The pattern of the latest call, with true at each entry. It throws before the first call.
  Eigen::SparseMatrix<bool> pattern() const {
    Eigen::SparseMatrix<bool> matrix;
    internal::sparse::set_pattern(matrix, *shared_->derivative.columns());
    std::fill_n(matrix.valuePtr(), matrix.nonZeros(), true);
    return matrix;
  }

  // How many directional derivatives, forward and reverse, made the latest matrix. It throws before
  // the first call.
  int64_t passes() const { return shared_->derivative.passes(); }

  // The rest is for Lamina's own use.
  SparseDerivative(F f, internal::sparse::Settings settings)
      : shared_(std::make_shared<Shared>(std::move(f), std::move(settings))) {}

 private:
  struct Shared {
    Shared(F f, internal::sparse::Settings settings)
        : f(std::move(f)), derivative(std::move(settings)) {}
    F f;
    internal::sparse::Derivative derivative;
  };

  std::shared_ptr<Shared> shared_;
};

// The Jacobian of `f`, which may neither write to what it did not make nor draw random numbers. The
// aux of a WithAux is left out.
template <int... kArguments, class F = internal::UnaryFunction>
SparseDerivative<F, kArguments...> sparse_jacobian(F f, const SparseOptions& options = {}) {
  return {std::move(f), internal::sparse::settings_of(/*hessian=*/false, {kArguments...}, options)};
}

// The Hessian of such a function that returns a 0-dim tensor, with both of its triangles.
template <int... kArguments, class F = internal::UnaryFunction>
SparseDerivative<F, kArguments...> sparse_hessian(F f, const SparseOptions& options = {}) {
  return {std::move(f), internal::sparse::settings_of(/*hessian=*/true, {kArguments...}, options)};
}

}  // namespace lamina
