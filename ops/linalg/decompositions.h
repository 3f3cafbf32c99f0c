// Factorisations. Each takes float32, float64 or complex matrices in the last two dims; the dims
// before those are a batch. For complex ones, read "symmetric" as Hermitian, and ᵀ as the conjugate
// transpose. The signs of orthogonal factors' columns are arbitrary. A matrix that is not
// finite gives NaN, except that `cholesky` throws on NaN.
//
// Derivatives are those of the function as computed, so a triangle that is not read gets none.
//
// The extra columns of a complete Q, U or V are differentiated as if they did not rotate among
// themselves.
//
// Eigenvalues or singular values that are equal to within rounding are tied, and their vectors have
// no derivative: whatever uses one gets NaN. So does a second derivative that passes through them.
// The first derivative of a symmetric function of the values, and that of the other values and
// vectors, is right. A singular value of 0 in a matrix that is not square counts as a tie. The
// functions of spectral.h, and matrix_function, are smooth at ties.
#pragma once

#include <string_view>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The lower triangular L with a = L Lᵀ, or with `upper`, Lᵀ. It reads only that triangle of `a`,
// and throws unless the symmetric matrix that it stands for is positive definite.
Tensor cholesky(const Tensor& a, bool upper = false);

// {factor, info}, with no error for a matrix that is not positive definite. The int32 `info` is 0
// for one that is. Otherwise it is the order of the first leading minor that is not, and the factor
// is NaN from that column on.
std::tuple<Tensor, Tensor> cholesky_ex(const Tensor& a, bool upper = false);

// {LU, pivots} of an [m, n] matrix, by partial pivoting. U is the upper triangle of LU, and L is
// the rest with ones on its diagonal. Step i exchanged row i with row pivots[i] - 1, as in LAPACK.
// The pivots are int32. A zero on the diagonal of U is not an error, but leaves no derivative.
std::tuple<Tensor, Tensor> lu_factor(const Tensor& a);

// {eigenvalues, eigenvectors} of the symmetric matrix that the "L"ower or "U"pper triangle of `a`
// stands for. The values ascend, and the vectors are columns.
std::tuple<Tensor, Tensor> eigh(const Tensor& a, std::string_view uplo = "L");
Tensor eigvalsh(const Tensor& a, std::string_view uplo = "L");

// {eigenvalues, eigenvectors} of any square matrix. Both are complex. The values ascend by their
// real parts, and then by their imaginary ones. The vectors are columns of length 1 whose largest
// component is real and positive. Derivatives need a full set of independent vectors.
std::tuple<Tensor, Tensor> eig(const Tensor& a);
Tensor eigvals(const Tensor& a);

// {Q, R} with a = Q R. For an [m, n] matrix and k = min(m, n), they are [m, k] and [k, n] in the
// mode "reduced", and [m, m] and [m, n] in "complete". In "r", Q is an empty vector. There is a
// derivative where the first min(m - 1, n) columns of `a` are independent.
std::tuple<Tensor, Tensor> qr(const Tensor& a, std::string_view mode = "reduced");

// {U, S, Vh} with a = U diag(S) Vh and S descending. U is [m, m] and Vh is [n, n], or without
// `full_matrices`, [m, k] and [k, n].
std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a, bool full_matrices = true);
Tensor svdvals(const Tensor& a);

}  // namespace lamina
