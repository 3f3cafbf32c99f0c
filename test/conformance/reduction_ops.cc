#include "lamina/ops/reductions.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/statistics.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {
namespace {

using MaybeDType = std::optional<DType>;
using Spread = Tensor (*)(In, const Dims&, double, bool);

template <Spread Function>
Tensor by_correction(In x, const Dims& dims, std::optional<double> correction, bool keepdim) {
  return Function(x, dims, correction.value_or(1), keepdim);
}

template <Spread Function>
Tensor by_unbiased(In x, const Dims& dims, bool unbiased, bool keepdim) {
  return Function(x, dims, unbiased ? 1 : 0, keepdim);
}

template <Spread Function>
Tensor whole_by_unbiased(In x, bool unbiased) {
  return by_unbiased<Function>(x, {}, unbiased, false);
}

// For these two alone, PyTorch takes an empty list for no dims and not for all of them.
template <Tensor (*Function)(In, const Dims&, bool)>
Tensor quantify(In x, const std::optional<Dims>& dims, bool keepdim) {
  if (dims && dims->empty()) return Function(x.unsqueeze(0), 0, false);
  return Function(x, dims.value_or(Dims()), keepdim);
}

Tensor search(In sequence, Either values, bool out_int32, bool right, std::optional<Text> side,
              MaybeIn sorter) {
  return searchsorted(
      sequence, values,
      {.out_int32 = out_int32, .right = right, .side = side, .sorter = or_absent(sorter)});
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      op("sum(input)", with<In>(sum)),
      op("mean(input)", with<In>(mean)),
      op("prod(input)", with<In>(prod)),
      op("sum(input, dim=null, keepdim=false, *, dtype=null)",
         with<In, const Dims&, bool, MaybeDType>(sum)),
      op("mean(input, dim=null, keepdim=false, *, dtype=null)",
         with<In, const Dims&, bool, MaybeDType>(mean)),
      op("prod(input, dim=null, keepdim=false, *, dtype=null)",
         with<In, const Dims&, bool, MaybeDType>(prod)),
      op("amax(input, dim=null, keepdim=false)", with<In, const Dims&, bool>(amax)),
      op("amin(input, dim=null, keepdim=false)", with<In, const Dims&, bool>(amin)),
      op("logsumexp(input, dim, keepdim=false)", with<In, const Dims&, bool>(logsumexp)),
      op("all(input, dim=null, keepdim=false)", quantify<all>),
      op("any(input, dim=null, keepdim=false)", quantify<any>),
      op("argmax(input, dim=null, keepdim=false)", argmax),
      op("argmin(input, dim=null, keepdim=false)", argmin),
      op("var(input, dim=null, *, correction=null, keepdim=false)", by_correction<var>),
      op("var(input, dim=null, unbiased=true, keepdim=false)", by_unbiased<var>),
      op("var(input, unbiased)", whole_by_unbiased<var>),
      op("std(input, dim=null, *, correction=null, keepdim=false)", by_correction<stddev>),
      op("std(input, dim=null, unbiased=true, keepdim=false)", by_unbiased<stddev>),
      op("std(input, unbiased)", whole_by_unbiased<stddev>),
      op("softmax(input, dim, dtype=null)", softmax),
      op("log_softmax(input, dim, dtype=null)", log_softmax),
      op(
          "softmax(input, dim, _stacklevel, dtype=null)",
          +[](In x, int64_t dim, int64_t, MaybeDType dtype) { return softmax(x, dim, dtype); }),
      op(
          "log_softmax(input, dim, _stacklevel, dtype=null)",
          +[](In x, int64_t dim, int64_t, MaybeDType dtype) { return log_softmax(x, dim, dtype); }),
      op("cumsum(input, dim, *, dtype=null)", cumsum),
      op("cumprod(input, dim, *, dtype=null)", cumprod),
      op("trace(input)", trace),
      op("cummax(input, dim)", cummax),
      op("cummin(input, dim)", cummin),
      op("logcumsumexp(input, dim)", logcumsumexp),
      op(
          "diff(input, n=1, dim=-1, prepend=null, append=null)",
          +[](In x, int64_t n, int64_t dim, MaybeIn prepend, MaybeIn append) {
            return diff(x, n, dim, or_absent(prepend), or_absent(append));
          }),
      op("trapezoid(y, *, dx=1, dim=-1)", with<In, double, int64_t>(trapezoid)),
      op("trapezoid(y, x, *, dim=-1)", with<In, In, int64_t>(trapezoid)),

      op("count_nonzero(input, dim=null)", count_nonzero),
      op("nansum(input, dim=null, keepdim=false, *, dtype=null)", nansum),
      op("nanmean(input, dim=null, keepdim=false, *, dtype=null)", nanmean),
      op("median(input)", with<In>(median)),
      op(
          "median(input, dim, keepdim=false)",
          +[](In x, int64_t dim, bool keepdim) { return median(x, dim, keepdim); }),
      op(R"(quantile(input, q, dim=null, keepdim=false, *, interpolation="linear"))", quantile),
      op(
          "cov(input, *, correction=1, fweights=null, aweights=null)",
          +[](In x, double correction, MaybeIn counts, MaybeIn weights) {
            return cov(x, {correction, or_absent(counts), or_absent(weights)});
          }),
      op(
          "bincount(input, weights=null, minlength=0)",
          +[](In x, MaybeIn weights, SymInt least) {
            return bincount(x, or_absent(weights), least);
          }),
      op("histc(input, bins=100, min=0, max=0)", histc),
      op("bucketize(input, boundaries, *, out_int32=false, right=false)", bucketize),

      op("max(input)", with<In>(max)),
      op("min(input)", with<In>(min)),
      op("max(input, other)", with<In, In>(max)),
      op("min(input, other)", with<In, In>(min)),
      op(
          "max(input, dim, keepdim=false)",
          +[](In x, int64_t dim, bool keepdim) { return max(x, dim, keepdim); }),
      op(
          "min(input, dim, keepdim=false)",
          +[](In x, int64_t dim, bool keepdim) { return min(x, dim, keepdim); }),
      op("sort(input, dim=-1, descending=false, stable=false)", sort),
      op("argsort(input, dim=-1, descending=false, stable=false)", argsort),
      op("topk(input, k, dim=-1, largest=true, sorted=true)", topk),
      op("searchsorted(sorted_sequence, values|input, *, out_int32=false, right=false, side=null, "
         "sorter=null)",
         search),
  };
}

}  // namespace lamina::conformance
