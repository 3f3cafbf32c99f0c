#include "lamina/ops/linalg/norms.h"

#include <cmath>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/linalg/decompositions.h"
#include "lamina/ops/reduce/moments.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace {

using internal::fail;

// The dtype that `x` is converted to for a norm, which has the real dtype of that.
DType norm_dtype(const char* op, const Tensor& x, std::optional<DType> dtype) {
  internal::check_inexact(op, x);
  if (dtype && internal::category(*dtype) != internal::category(x.dtype())) {
    fail(op, ": dtype must be ", x.is_complex() ? "complex" : "floating point", ", but got ",
         *dtype);
  }
  return dtype.value_or(x.dtype());
}

Tensor norm_of_order(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  if (x.is_complex() && ord == 2) {
    // Unlike the moduli, the parts are smooth at 0.
    Dims all = internal::reduced_dims("vector_norm", x, dims);
    all.push_back(x.dim());
    const Tensor norms = norm_of_order(internal::as_pairs(x), ord, all, keepdim);
    return keepdim ? squeeze(norms, -1) : norms;
  }
  if (x.is_complex()) return norm_of_order(abs(x), ord, dims, keepdim);
  if (ord == 0) return sum(x != 0, dims, keepdim, x.dtype());
  if (ord == 1) return sum(abs(x), dims, keepdim);
  if (std::isinf(ord)) return ord > 0 ? amax(abs(x), dims, keepdim) : amin(abs(x), dims, keepdim);
  return internal::power_norm(x, ord, internal::reduced_dims("vector_norm", x, dims), keepdim);
}

// The largest entry of each vector, or for a negative `ord`, the smallest.
Tensor extreme(const Tensor& x, double ord) {
  if (ord < 0) return amin(x, -1);
  return x.size(-1) == 0 ? sum(x, -1) : amax(x, -1);
}

// Applies `norm`, which reduces the last two dims, to `dims` of `a`.
template <class Norm>
Tensor over_matrices(const Tensor& a, const Dims& dims, bool keepdim, std::optional<DType> dtype,
                     Norm norm) {
  const DType result = norm_dtype("matrix_norm", a, dtype);
  internal::check_rank_at_least("matrix_norm", a, 2);
  if (dims.size() != 2) fail("matrix_norm: expected two dims, but got ", dims);
  const Dims pair = internal::normalize_dims("matrix_norm", dims, a);
  Tensor norms = norm(movedim(internal::widened(a.to(result)), pair, {-2, -1}))
                     .to(internal::real_dtype(result));
  if (!keepdim) return norms;
  return reshape(norms,
                 internal::with_size(internal::with_size(a.shape(), pair[0], 1), pair[1], 1));
}

// The norms along the last dim, which may be empty.
Tensor distances(const char* op, const Tensor& a, const Tensor& b, double p) {
  internal::check_floating(op, a);
  if (!(p >= 0)) fail(op, ": p must not be negative, and is ", p);
  const Tensor differences = internal::widened(a) - internal::widened(b);
  return (a.size(-1) == 0 ? sum(differences, -1) : norm_of_order(differences, p, -1, false))
      .to(a.dtype());
}

}  // namespace

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  internal::check_same_dtype("cdist", a, b);
  internal::check_same_device("cdist", a, b);
  Shape batch = internal::batch_shape(a);
  if (a.dim() < 2 || b.dim() < 2 || a.size(-1) != b.size(-1) ||
      !internal::broadcast_into(batch, internal::batch_shape(b))) {
    fail("cdist: needs [..., m, d] and [..., n, d], and got ", a.type(), " and ", b.type());
  }
  return distances("cdist", unsqueeze(a, -2), unsqueeze(b, -3), p);
}

Tensor pdist(const Tensor& x, double p) {
  internal::check_rank("pdist", x, 2);
  const SymInt n = x.size(0);
  const Tensor rows = arange(n, x.device());
  const Tensor pairs = nonzero_static(unsqueeze(rows, 1) < rows, floordiv(n * (n - 1), 2));
  const Tensor first = index_select(x, 0, select(pairs, 1, 0));
  return distances("pdist", first, index_select(x, 0, select(pairs, 1, 1)), p);
}

Tensor vector_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim,
                   std::optional<DType> dtype) {
  const DType result = norm_dtype("vector_norm", x, dtype);
  if (std::isnan(ord)) fail("vector_norm: ord is NaN");
  const Dims reduced = internal::normalize_dims("vector_norm", dims, x);
  if ((ord < 0 || std::isinf(ord)) && x.numel() == 0) {
    bool empty = reduced.empty();
    for (const int64_t dim : reduced) empty = empty || x.size(dim) == 0;
    if (empty) {
      fail("vector_norm: the norm of order ", ord, " has no value over an empty dim of ", x.type());
    }
  }
  return norm_of_order(internal::widened(x.to(result)), ord, reduced, keepdim)
      .to(internal::real_dtype(result));
}

Tensor matrix_norm(const Tensor& a, std::string_view ord, const Dims& dims, bool keepdim,
                   std::optional<DType> dtype) {
  if (ord != "fro" && ord != "nuc") {
    fail("matrix_norm: a named ord must be \"fro\" or \"nuc\", but got \"", ord, "\"");
  }
  return over_matrices(a, dims, keepdim, dtype, [&](const Tensor& m) {
    return ord == "fro" ? norm_of_order(m, 2, {-2, -1}, false) : sum(svdvals(m), -1);
  });
}

Tensor matrix_norm(const Tensor& a, double ord, const Dims& dims, bool keepdim,
                   std::optional<DType> dtype) {
  const double kind = std::abs(ord);
  if (kind != 1 && kind != 2 && !std::isinf(kind)) {
    fail("matrix_norm: ord must be 1, 2, infinity or the negative of one, but got ", ord);
  }
  return over_matrices(a, dims, keepdim, dtype, [&](const Tensor& m) {
    const Tensor candidates = kind == 2 ? svdvals(m) : sum(abs(m), kind == 1 ? -2 : -1);
    if (ord < 0 && candidates.size(-1) == 0) {
      fail("matrix_norm: the norm of order ", ord, " has no value for the empty ", a.type());
    }
    return extreme(candidates, ord);
  });
}

Tensor normalize(const Tensor& x, double p, const Dims& dims, double eps) {
  internal::check_inexact("normalize", x);
  const Tensor wide = internal::widened(x);
  const Tensor norm = vector_norm(wide, p, internal::normalize_dims("normalize", dims, x), true);
  return (wide / clamp_min(norm, eps)).to(x.dtype());
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  const Shape shape = internal::broadcast_shape("cosine_similarity", {a, b});
  const DType dtype = result_type(a, b);
  if (!is_floating_point(dtype))
    fail("cosine_similarity: needs floating point, and got ", a.type(), " and ", b.type());
  const auto direction = [&](const Tensor& x) {
    const Tensor whole = expand(x.to(internal::compute_dtype(dtype)), shape);
    return normalize(whole, 2, internal::normalize_dim("cosine_similarity", dim, whole), eps);
  };
  const Tensor first = direction(a);
  return sum(first * direction(b), dim).to(dtype);
}

}  // namespace lamina
