#include "lamina/lamina.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {
namespace {

Tensor contract_pairs(In a, In b, const std::vector<Dims>& dims) {
  if (dims.size() != 2) throw Failure("tensordot's dims must be two lists");
  return tensordot(a, b, dims[0], dims[1]);
}

std::tuple<Tensor, Tensor> factor_with_pivoting(In a, bool pivot) {
  if (!pivot) throw Failure("lu_factor always pivots");
  return lu_factor(a);
}

}  // namespace

std::vector<Op> linalg_ops() {
  return {
      op("matmul(input, other)", matmul),
      op("dot(input, tensor|other)", dot),
      op("mv(input, vec)", mv),
      op("mm(input, mat2)", mm),
      op("bmm(input, mat2)", bmm),
      op("addmm(input, mat1, mat2, *, beta=1, alpha=1)", addmm),
      op("outer(input, vec2)", outer),
      op("cross(input, other, dim=-1)", cross),
      op(
          "einsum(equation, operands...)",
          +[](Text equation, const Values& operands) { return einsum(equation, operands); }),
      op("tensordot(a, b, dims=2)", with<In, In, int64_t>(tensordot)),
      op("tensordot(a, b, dims)", contract_pairs),

      op("cholesky(A|input, upper=false)", cholesky),
      op(R"(eigh(A|input, UPLO="L"))", eigh),
      op(R"(eigvalsh(A|input, UPLO="L"))", eigvalsh),
      op(R"(qr(A|input, mode="reduced"))", qr),
      op("svd(A|input, full_matrices=true)", svd),
      op("svdvals(A|input)", svdvals),
      op("det(A|input)", det),
      op("slogdet(A|input)", slogdet),
      op("matrix_exp(A|input)", matrix_exp),
      op("inv(A|input)", inv),
      op("solve(A|input, B, *, left=true)", solve),
      op("solve_triangular(A|input, B, *, upper, left=true, unitriangular=false)",
         solve_triangular),
      op("cholesky_solve(B, L, upper=false)", cholesky_solve),
      op("pinv(A|input, *, atol=null, rtol=null, hermitian=false)", pinv),
      op("cholesky_ex(A|input, *, upper=false)", cholesky_ex),
      op("lu_factor(A|input, *, pivot=true)", factor_with_pivoting),
      op("lu_solve(LU, pivots, B, *, left=true, adjoint=false)", lu_solve),
      op("solve_ex(A|input, B, *, left=true)", solve_ex),
      op("matrix_power(A|input, n)", matrix_power),
      op("kron(input, other)", kron),
      op("pdist(input, p=2)", pdist),
      op(
          "cdist(x1, x2, p=2, compute_mode=null)",
          +[](In a, In b, double p, std::optional<Text> /*only how PyTorch rounds*/) {
            return cdist(a, b, p);
          }),
      op("normalize(input, p=2, dim=1, eps=1e-12)", normalize),
      op("cosine_similarity(x1, x2, dim=1, eps=1e-8)", cosine_similarity),
      op("vector_norm(x, ord=2, dim=null, keepdim=false, *, dtype=null)", vector_norm),
  };
}

}  // namespace lamina::conformance
