// Tensors as Eigen's matrices and the reverse, with no copy. Bazel: @lamina//io:eigen.
//
//   Eigen::MatrixXd positions = ...;
//   Tensor forces = -grad(energy)(io::from_eigen(positions));
//   positions += step * io::eigen_matrix<const double>(forces);
#pragma once

#include <memory>
#include <type_traits>

#include <Eigen/Core>

#include "lamina/io/blob.h"

namespace lamina {
namespace internal {

template <class T, int kColumns>
using EigenMapOf = Eigen::Map<
    std::conditional_t<std::is_const_v<T>,
                       const Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, kColumns>,
                       Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, kColumns>>,
    Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

template <class T, int kColumns>
EigenMapOf<T, kColumns> eigen_map_of(const char* op, const Tensor& x) {
  constexpr int64_t kDims = kColumns == 1 ? 1 : 2;
  if (x.dim() != kDims || x.dtype() != dtype_of<std::remove_const_t<T>>() ||
      x.device() != Device::cpu()) {
    fail(op, ": needs a ", kDims, "-dim ", dtype_of<std::remove_const_t<T>>(),
         " tensor on the CPU, and got ", x.type());
  }
  T* const data = x.data_ptr<T>();
  const Shape strides = x.strides();
  const int64_t rows = x.size(0);
  const int64_t columns = kDims == 1 ? SymInt(1) : x.size(1);
  const int64_t down = strides[0];
  const int64_t across = kDims == 1 ? strides[0] * rows : strides[1];
  // Eigen::Ref takes a stride of 0 for "the default", and would read past the elements.
  if (x.numel() != 0 && ((down == 0 && rows > 1) || (across == 0 && columns > 1))) {
    fail(op, ": this ", x.type(),
         " view has a stride of 0, as after expand(), which Eigen misreads.\n",
         "  Pass contiguous() of it.");
  }
  return EigenMapOf<T, kColumns>(data, rows, columns, {across, down});
}

template <class Matrix>
Tensor over_eigen(Matrix& matrix, std::shared_ptr<void> owner) {
  using Element = typename Matrix::Scalar;
  void* const data = const_cast<Element*>(matrix.data());
  constexpr bool kReadOnly = std::is_const_v<std::remove_pointer_t<decltype(matrix.data())>>;
  if constexpr (Matrix::IsVectorAtCompileTime) {
    return adopt_memory(data, dtype_of<Element>(), {matrix.size()}, Shape{matrix.innerStride()},
                        kReadOnly, std::move(owner));
  } else {
    return adopt_memory(data, dtype_of<Element>(), {matrix.rows(), matrix.cols()},
                        Shape{matrix.rowStride(), matrix.colStride()}, kReadOnly, std::move(owner));
  }
}

}  // namespace internal

namespace io {

// An Eigen::Map of a tensor's elements that keeps them alive. As with any map, assigning writes.
template <class T, int kColumns>
class EigenMap : public internal::EigenMapOf<T, kColumns> {
  using Map = internal::EigenMapOf<T, kColumns>;

 public:
  // A copy maps the same elements, and an assignment writes to them.
  EigenMap(const EigenMap&) = default;
  using Map::operator=;
  EigenMap& operator=(const EigenMap& other) {
    Map::operator=(other);
    return *this;
  }

  // For Lamina's own use.
  EigenMap(const Map& map, Tensor owner) : Map(map), tensor_(std::move(owner)) {}

 private:
  Tensor tensor_;
};

// A 2-dim tensor as a matrix. It may have any strides but the 0 that `expand` gives. T must match
// the dtype; ask for `const T` unless you write. No transform may hold the tensor.
template <class T>
EigenMap<T, Eigen::Dynamic> eigen_matrix(const Tensor& x) {
  return {internal::eigen_map_of<T, Eigen::Dynamic>("eigen_matrix", x), x};
}

// As eigen_matrix, for a 1-dim tensor, which becomes a column.
template <class T>
EigenMap<T, 1> eigen_vector(const Tensor& x) {
  return {internal::eigen_map_of<T, 1>("eigen_vector", x), x};
}

// A tensor over a matrix, array, map, block or other expression whose elements lie in memory. It is
// 1-dim for a vector type, and otherwise 2-dim. It takes over a matrix or array that is a temporary
// or is moved. Any other memory must outlive the tensor, and not be resized. If the elements are
// const, a write to the tensor throws.
template <class Expression, class Matrix = std::remove_cvref_t<Expression>>
requires std::derived_from<Matrix, Eigen::DenseBase<Matrix>> Tensor
from_eigen(Expression&& matrix) {
  static_assert((Matrix::Flags & Eigen::DirectAccessBit) != 0,
                "this expression has no memory of its own: call eval() on it");
  if constexpr (!std::is_reference_v<Expression> &&
                std::derived_from<Matrix, Eigen::PlainObjectBase<Matrix>>) {
    const auto kept = std::make_shared<Matrix>(std::forward<Expression>(matrix));
    return internal::over_eigen(*kept, kept);
  } else {
    return internal::over_eigen(matrix, nullptr);
  }
}

}  // namespace io
}  // namespace lamina
