// Reductions, running totals and matrix products.
#include "lamina/ops/reductions.h"

#include "lamina/io/onnx/ops/shared.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/linalg/einsum.h"
#include "lamina/ops/linalg/matrix_functions.h"
#include "lamina/ops/linalg/norms.h"
#include "lamina/ops/matmul.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;
using D = const Dims&;

Tensor reduce(C c, Tensor (*f)(X, D, bool keep)) {
  const Tensor x = c[0];
  const Dims dims = c.list(1, "axes").value_or(Shape());
  // With no dim to reduce, the op still squares or takes logarithms.
  if (dims.empty() && c.flag("noop_with_empty_axes"))
    return f(wide(x).unsqueeze(-1), -1, false).to(x.dtype());
  return f(wide(x), dims, c.flag("keepdims", true)).to(x.dtype());
}

Tensor real_valued(X x) { return x.is_floating_point() ? x : x.to(DType::kFloat64); }

// The extreme of no elements is the dtype's opposite one.
Tensor largest(X x, D dims, bool keep) {
  if (x.numel() != 0) return amax(x, dims, keep);
  return full_like(sum(x, dims, keep), extremes_of(x.dtype()).first, x.options());
}

Tensor smallest(X x, D dims, bool keep) {
  if (x.numel() != 0) return amin(x, dims, keep);
  return full_like(sum(x, dims, keep), extremes_of(x.dtype()).second, x.options());
}

// Exporters count elements as the product of a shape.
Values reduce_product(C c) {
  const Known* sizes = c.value(0).known();
  if (sizes != nullptr && sizes->is_symbolic() && sizes->type.shape.size() == 1 &&
      !c.flag("noop_with_empty_axes")) {
    return {Known{{Shape(c.flag("keepdims", true) ? 1 : 0, 1), sizes->type.dtype},
                  {product(c.value(0).read_sizes())}}};
  }
  return {reduce(c, [](X x, D dims, bool keep) { return prod(x, dims, keep); })};
}

Tensor position_of(C c, Tensor (*f)(X, std::optional<int64_t>, bool)) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, 0);
  const bool keep = c.flag("keepdims", true);
  return c.flag("select_last_index") ? x.size(axis) - 1 - f(x.flip(axis), axis, keep)
                                     : f(x, axis, keep);
}

Tensor running(C c, Tensor (*f)(X, int64_t, std::optional<DType>), int identity) {
  Tensor x = wide(c[0]);
  const int64_t axis = dim_of(c.value(1).read_size(), x.dim());
  if (c.flag("reverse")) x = x.flip(axis);
  if (c.flag("exclusive")) x = padded_along(x, axis, 1, 0, identity).narrow(axis, 0, x.size(axis));
  x = f(x, axis, {}).to(c.value(0).type().dtype);
  return c.flag("reverse") ? x.flip(axis) : x;
}

Tensor gemm(C c) {
  const Tensor a = c.ranked(0, 1);
  const Tensor b = c.ranked(1, 2, 2);
  const auto scaled = [&](X x, const char* name) {
    return c.number(name, 1) == 1 ? x : x * c.number(name, 1);
  };
  const Tensor y = scaled(
      matmul(c.flag("transA") && a.dim() > 1 ? a.mT() : a, c.flag("transB") ? b.mT() : b), "alpha");
  return (c.has(2) && c.number("beta", 1) != 0 ? y + scaled(c[2], "beta") : y).to(a.dtype());
}

// Each row meets every group, which takes less memory than a matrix for each selection would.
Tensor grouped_matmul(C c) {
  const Tensor weights = c.ranked(1, 3, 3);
  Tensor all = matmul(c.ranked(0, 2, 2), c.flag("transB") ? weights.mT() : weights).transpose(0, 1);
  if (c.has(3)) all = all + c[3];
  const Tensor groups = c.ranked(2, 2, 2);
  return gather(all, 1, groups.unsqueeze(2).expand(joined(groups.shape(), {all.size(2)})));
}

Tensor einsum_op(C c) {
  const Attribute* equation = c.find("equation");
  if (equation == nullptr || equation->words.size() != 1)
    fail("the attribute equation must be one string");
  return einsum(equation->words[0], c.tensors()).to(c.value(0).type().dtype);
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      Op("ReduceSum", 1,
         [](C c) { return reduce(c, [](X x, D d, bool keep) { return sum(x, d, keep); }); })
          .folding(),
      Op("ReduceProd", 1, reduce_product).folding(),
      Op("ReduceMax", 1, [](C c) { return reduce(c, largest); }).folding(),
      Op("ReduceMin", 1, [](C c) { return reduce(c, smallest); }).folding(),
      {"ReduceMean", 1,
       [](C c) {
         return reduce(c, [](X x, D d, bool keep) { return mean(real_valued(x), d, keep); });
       }},
      {"ReduceL1", 1,
       [](C c) { return reduce(c, [](X x, D d, bool keep) { return sum(abs(x), d, keep); }); }},
      {"ReduceL2", 1,
       [](C c) {
         return reduce(c,
                       [](X x, D d, bool keep) { return vector_norm(real_valued(x), 2, d, keep); });
       }},
      {"ReduceSumSquare", 1,
       [](C c) { return reduce(c, [](X x, D d, bool keep) { return sum(square(x), d, keep); }); }},
      {"ReduceLogSum", 1,
       [](C c) {
         return reduce(c, [](X x, D d, bool keep) { return log(sum(real_valued(x), d, keep)); });
       }},
      {"ReduceLogSumExp", 1,
       [](C c) {
         return reduce(c, [](X x, D d, bool keep) { return logsumexp(real_valued(x), d, keep); });
       }},
      {"ArgMax", 1, [](C c) { return position_of(c, argmax); }},
      {"ArgMin", 1, [](C c) { return position_of(c, argmin); }},
      {"CumSum", 11, [](C c) { return running(c, cumsum, 0); }},
      {"CumProd", 26, [](C c) { return running(c, cumprod, 1); }},
      {"LogCumSumExp", 29,
       [](C c) { return logcumsumexp(wide(c[0]), c.axis(c[0], 0)).to(c[0].dtype()); }},
      {"MatMul", 1, [](C c) { return matmul(c[0], c[1]); }},
      {"Gemm", 7, gemm},
      {"GroupedMatMul", 29, grouped_matmul},
      {"Einsum", 12, einsum_op},
      {"Det", 11, [](X x) { return det(wide(x)).to(x.dtype()); }},
  };
}

}  // namespace lamina::internal::onnx
