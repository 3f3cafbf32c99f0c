// Eigen copies scalars freely and updates them with `+=`. A Tensor is a handle, so the copies in a
// matrix of tensors would alias. These specialisations refuse such a matrix, and need none of
// Eigen's headers.
#pragma once

namespace lamina {
class Tensor;
}  // namespace lamina

namespace Eigen {  // NOLINT(readability-identifier-naming)

template <class, int, int, int, int, int>
class Matrix;
template <class, int, int, int, int, int>
class Array;

// A matrix of tensors does not compile.
template <int kRows, int kColumns, int kOptions, int kMostRows, int kMostColumns>
class Matrix<lamina::Tensor, kRows, kColumns, kOptions, kMostRows, kMostColumns> {
  static_assert(kOptions < 0,
                "Copies of a Tensor share their elements, so it cannot be Eigen's scalar. "
                "Use lamina::Real, from lamina/real/real.h.");
};

// Nor does an array of them.
template <int kRows, int kColumns, int kOptions, int kMostRows, int kMostColumns>
class Array<lamina::Tensor, kRows, kColumns, kOptions, kMostRows, kMostColumns>
    : Matrix<lamina::Tensor, kRows, kColumns, kOptions, kMostRows, kMostColumns> {};

}  // namespace Eigen
