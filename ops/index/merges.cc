// Writes of many elements that are more than one scatter: with a reduction, or through a mask.
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// `source` has the shape of `index`. Ties share the derivative evenly.
Tensor scatter_extreme(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                       bool largest, bool include_self, const Tensor& is_written) {
  // The last write wins, so the extreme goes last. Sorting puts NaN there too.
  const Tensor values = detach(source);
  const Tensor order =
      largest || !x.is_floating_point() ? argsort(values, dim, !largest) : argsort(-values, dim);
  const Tensor positions = gather(index, dim, order);
  Tensor best = scatter(detach(x), dim, positions, gather(values, dim, order));
  if (include_self) best = largest ? maximum(best, detach(x)) : minimum(best, detach(x));
  if (!x.is_floating_point()) return best;
  const auto attains = [](const Tensor& a, const Tensor& extreme) {
    return (a == extreme) | isnan(a);
  };
  const Tensor own = include_self ? attains(x, best) : ~is_written;
  const Tensor given = attains(values, gather(best, dim, index));
  const Tensor ties = scatter_add(own.to(DType::kInt64), dim, index, given.to(DType::kInt64));
  const Tensor own_change = where(own, perturbation(x), 0);
  return best + scatter_add(own_change, dim, index, where(given, perturbation(source), 0)) / ties;
}

}  // namespace

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self) {
  const bool is_extreme = reduce == "amax" || reduce == "amin";
  if (!is_extreme && reduce != "sum" && reduce != "prod" && reduce != "mean") {
    fail(R"(scatter_reduce: reduce must be "sum", "prod", "mean", "amax" or "amin", and is ")",
         reduce, "\"");
  }
  dim = normalize_dim("scatter_reduce", dim, x);
  const Tensor updates = scattered_part("scatter_reduce", x, dim, index, source);
  if (index.numel() == 0) return clone(x);
  const Tensor counts =
      scatter_add(zeros_like(x, DType::kInt64), dim, index, ones_like(index, DType::kInt64));
  const Tensor is_written = counts > 0;
  if (is_extreme)
    return scatter_extreme(x, dim, index, updates, reduce == "amax", include_self, is_written);
  const Tensor base = include_self ? x : where(is_written, reduce == "prod", x);
  if (reduce == "prod") return scatter(base, dim, index, updates, "multiply");
  if (reduce == "sum") return scatter_add(base, dim, index, updates);
  const Tensor total = scatter_add(widened(base), dim, index, widened(updates));
  const Tensor terms = include_self ? counts + 1 : maximum(counts, 1);
  return (has_derivative(x.dtype()) ? total / terms : floor_divide(total, terms)).to(x.dtype());
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  const char* op = "masked_scatter";
  if (mask.dtype() != DType::kBool) fail(op, ": the mask must be bool, not ", mask.type());
  check_same_dtype(op, x, source);
  check_same_device(op, x, source);
  const Shape shape = broadcast_shape(op, {x, mask});
  const Tensor chosen = along(expand(mask, shape), 0, 1);
  const Tensor zero =
      require("masked_scatter: the mask holds in more places than the source has elements",
              sum(chosen) <= source.numel());
  // Position 0 is a spare element, for the places where the mask does not hold.
  const Tensor supply = cat({zeros({1}, source.options()), along(source, 0, 1)});
  const Tensor positions = minimum(cumsum(chosen, 0), source.numel()) + zero;
  return where(mask, reshaped(gather_along(supply, 0, positions), shape), x);
}

Tensor select_scatter(const Tensor& x, const Tensor& source, int64_t dim, SymInt index) {
  dim = normalize_dim("select_scatter", dim, x);
  Tensor result = clone(x);
  const Tensor part = select(result, dim, index);
  if (source.shape() != part.shape())
    fail("select_scatter: the source ", source.type(), " must have the shape ", part.shape());
  part.copy_(source);
  return result;
}

Tensor slice_scatter(const Tensor& x, const Tensor& source, int64_t dim,
                     std::optional<SymInt> start, std::optional<SymInt> end, SymInt step) {
  dim = normalize_dim("slice_scatter", dim, x);
  Tensor result = clone(x);
  const Tensor part = slice(result, dim, start, end, step);
  if (source.shape() != part.shape())
    fail("slice_scatter: the source ", source.type(), " must have the shape ", part.shape());
  part.copy_(source);
  return result;
}

}  // namespace lamina
