// The control flow that is made of other ops: a choice among many branches, and a parallel scan.
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/reduce/running.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina::internal {
namespace {

TensorList bisect(const Tensor& index, size_t first, size_t last, Branch branch) {
  if (last - first == 1) return branch(first);
  const size_t middle = (first + last) / 2;
  return cond_lists(
      index < middle, [&] { return bisect(index, first, middle, branch); },
      [&] { return bisect(index, middle, last, branch); });
}

}  // namespace

TensorList switch_lists(const Tensor& index, size_t count, Branch branch) {
  if (index.numel() != 1) fail("switch_on: the index must have one element, and is ", index.type());
  if (count == 0) fail("switch_on: there are no branches");
  const Tensor checked =
      checked_index("switch_on", reshape(index, {}), 0, count, Negative::kRefuse);
  // A lone branch is taken under a condition too, so that a graph keeps the check.
  return bisect(checked, 0, std::max<size_t>(count, 2),
                [&](size_t i) { return branch(std::min(i, count - 1)); });
}

TensorList associative_scan_lists(absl::FunctionRef<TensorList(Tensors, Tensors)> join, Tensors xs,
                                  const AssociativeScanOptions& options) {
  const char* op = "associative_scan";
  if (xs.empty()) return {};
  const auto oriented = [&](const Tensor& x) { return options.reverse ? flip(x, 0) : x; };
  TensorList inputs;
  for (const Tensor& x : xs) {
    check_rank_at_least(op, x, 1);
    inputs.push_back(oriented(movedim(x, normalize_dim(op, options.dim, x), 0)));
    if (inputs.back().size(0) != inputs[0].size(0))
      fail(op, ": ", xs[0].type(), " and ", x.type(), " differ in dim ", options.dim);
  }
  const auto checked_join = [&](Tensors earlier, Tensors later) {
    TensorList totals = join(earlier, later);
    for (size_t i = 0; i < totals.size(); ++i) {
      if (totals[i].type() != later[i].type())
        fail(op, ": the function turned two of ", later[i].type(), " into ", totals[i].type());
    }
    return totals;
  };
  TensorList totals = running_totals(checked_join, inputs, 0);
  for (Tensor& total : totals) total = movedim(oriented(total), 0, options.dim);
  return totals;
}

}  // namespace lamina::internal
