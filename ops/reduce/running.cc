// The ops that walk along one dim: running totals, differences and the trapezoidal rule.
#include "lamina/ops/reduce/running.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

TensorList entries(Tensors xs, int64_t dim, SymInt start, SymInt count, SymInt step) {
  TensorList parts;
  for (const Tensor& x : xs)
    parts.push_back(dispatch(kSlice, {x}, SliceAttributes{dim, start, count, step}));
  return parts;
}

Tensor running_totals_of(const Tensor& x, int64_t dim,
                         absl::FunctionRef<Tensor(const Tensor&, const Tensor&)> join) {
  return running_totals([&](Tensors a, Tensors b) { return results(join(a[0], b[0])); }, {x},
                        dim)[0];
}

std::tuple<Tensor, Tensor> running_extreme(const char* op, const Tensor& x, int64_t dim,
                                           Tensor (*keeps)(const Operand&, const Operand&)) {
  dim = normalize_dim(op, dim, x);
  const Tensor source = at_least_1d(x);
  const Tensor all_positions =
      expanded(along(arange(source.size(dim), x.device()), dim, source.dim()), source.shape());
  const auto join = [&](Tensors earlier, Tensors later) {
    const Tensor replaces = keeps(later[0], earlier[0]) | isnan(later[0]);
    Tensor value = where(replaces, later[0], earlier[0]);
    return results(std::move(value), where(replaces, later[1], earlier[1]));
  };
  const Tensor positions = running_totals(join, {detach(source), all_positions}, dim)[1];
  return {shaped(gather_along(source, dim, positions), x.shape()), shaped(positions, x.shape())};
}

Tensor earlier_of(const Tensor& x, int64_t dim) { return slice(x, dim, 0, -1); }
Tensor later_of(const Tensor& x, int64_t dim) { return slice(x, dim, 1); }

// `y` in the dtype that its integral is computed in.
Tensor integrand(const Tensor& y, DType dtype) {
  check_rank_at_least("trapezoid", y, 1);
  if (y.dtype() == DType::kBool) fail("trapezoid: is not defined for ", y.type());
  return y.to(compute_dtype(dtype));
}

}  // namespace

// The totals of pairs give those at the odd positions, and one more join gives the even ones.
TensorList internal::running_totals(Join join, Tensors xs, int64_t dim) {
  const SymInt count = xs[0].size(dim);
  TensorList totals;
  if (count < 2) {
    for (const Tensor& x : xs) totals.push_back(clone(x));
    return totals;
  }
  const SymInt pairs = floordiv(count, 2);
  const SymInt others = floordiv(count - 1, 2);
  const TensorList firsts = entries(xs, dim, 0, pairs, 2);
  const TensorList odd = running_totals(join, join(firsts, entries(xs, dim, 1, pairs, 2)), dim);
  const TensorList before = entries(odd, dim, 0, others, 1);
  const TensorList even = others == 0 ? before : join(before, entries(xs, dim, 2, others, 2));
  for (size_t i = 0; i < xs.size(); ++i) {
    const Tensor all_even = concatenated({sliced(xs[i], dim, 0, 1), even[i]}, dim);
    const Tensor both = reshaped(stack({sliced(all_even, dim, 0, pairs), odd[i]}, dim + 1),
                                 with_size(xs[i].shape(), dim, 2 * pairs));
    totals.push_back(others < pairs ? both
                                    : concatenated({both, sliced(all_even, dim, pairs, 1)}, dim));
  }
  return totals;
}

std::tuple<Tensor, Tensor> cummax(const Tensor& x, int64_t dim) {
  return running_extreme("cummax", x, dim, ge);
}

std::tuple<Tensor, Tensor> cummin(const Tensor& x, int64_t dim) {
  return running_extreme("cummin", x, dim, le);
}

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  dim = normalize_dim("logcumsumexp", dim, x);
  const DType dtype = floating_dtype(x.dtype());
  const Tensor totals = running_totals_of(at_least_1d(x).to(compute_dtype(dtype)), dim, logaddexp);
  return shaped(totals.to(dtype), x.shape());
}

Tensor diff(const Tensor& x, int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append) {
  check_rank_at_least("diff", x, 1);
  dim = normalize_dim("diff", dim, x);
  if (n < 0) fail("diff: the order ", n, " is negative");
  std::vector<Tensor> parts;
  for (const Tensor* part : {&prepend, &x, &append}) {
    if (!part->defined()) continue;
    if (part->dim() != x.dim() || without_dim(part->shape(), dim) != without_dim(x.shape(), dim))
      fail("diff: ", part->type(), " must agree with ", x.type(), " outside dim ", dim);
    parts.push_back(*part);
  }
  if (n == 0) return clone(x);
  Tensor result = parts.size() == 1 ? x : cat(parts, dim);
  for (int64_t order = 0; order < n && (order == 0 || result.size(dim) > 0); ++order) {
    const Tensor later = later_of(result, dim);
    const Tensor earlier = earlier_of(result, dim);
    result = result.dtype() == DType::kBool ? later != earlier : later - earlier;
  }
  return result;
}

Tensor trapezoid(const Tensor& y, double dx, int64_t dim) {
  const DType dtype = floating_dtype(y.dtype());
  const Tensor values = integrand(y, dtype);
  dim = normalize_dim("trapezoid", dim, y);
  return (sum(later_of(values, dim) + earlier_of(values, dim), dim) * (dx / 2)).to(dtype);
}

Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  const DType dtype = floating_dtype(promote_types(y.dtype(), x.dtype()));
  const Tensor values = integrand(y, dtype);
  dim = normalize_dim("trapezoid", dim, y);
  const Tensor points = integrand(x.dim() == 1 ? along(x, dim, y.dim()) : x, dtype);
  const int64_t from_end = dim - y.dim();
  if (points.dim() < -from_end || points.size(from_end) != y.size(dim))
    fail("trapezoid: ", x.type(), " must have a point for each entry along dim ", dim, " of ",
         y.type());
  broadcast_shape("trapezoid", {values, points});
  const Tensor widths = diff(points, 1, from_end);
  return (sum((later_of(values, dim) + earlier_of(values, dim)) * widths, from_end) / 2).to(dtype);
}

}  // namespace lamina
