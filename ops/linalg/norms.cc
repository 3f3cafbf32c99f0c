#include "lamina/ops/linalg/norms.h"

#include <cmath>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/linalg/decompositions.h"
#include "lamina/ops/reduce/moments.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace {

using internal::fail;

// The dtype of a norm of `x`.
DType norm_dtype(const char* op, const Tensor& x, std::optional<DType> dtype) {
  internal::check_floating(op, x);
  if (dtype && !is_floating_point(*dtype)) {
    fail(op, ": dtype must be floating point, but got ", *dtype);
  }
  return dtype.value_or(x.dtype());
}

Tensor norm_of_order(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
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
  Tensor norms = norm(movedim(internal::widened(a.to(result)), pair, {-2, -1})).to(result);
  if (!keepdim) return norms;
  return reshape(norms,
                 internal::with_size(internal::with_size(a.shape(), pair[0], 1), pair[1], 1));
}

}  // namespace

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
  return norm_of_order(internal::widened(x.to(result)), ord, reduced, keepdim).to(result);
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

}  // namespace lamina
