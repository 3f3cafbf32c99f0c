#include "lamina/ops/indexing.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {
namespace {

Tensor put(In x, const std::vector<std::optional<Tensor>>& indices, Either values,
           bool accumulate) {
  Values list;
  for (MaybeIn index : indices) list.push_back(or_absent(index));
  return index_put(x, list, values, accumulate);
}

using MaybeDim = std::optional<int64_t>;
using MaybeSize = std::optional<SymInt>;

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      // `sparse_grad` chooses only the layout of PyTorch's gradient.
      op(
          "gather(input, dim, index, *, sparse_grad=false)",
          +[](In x, int64_t dim, In index, bool) { return gather(x, dim, index); }),
      op("take_along_dim(input, indices, dim=null)", take_along_dim),
      op("take(input, index)", take),
      op("scatter(input, dim, index, src|value)", with<In, int64_t, In, Either>(scatter)),
      op("scatter(input, dim, index, src|value, *, reduce)",
         with<In, int64_t, In, Either, Text>(scatter)),
      op("scatter_reduce(input, dim, index, src, reduce, *, include_self=true)", scatter_reduce),
      op("masked_scatter(input, mask, source)", masked_scatter),
      op("select_scatter(input, src, dim, index)", select_scatter),
      op("slice_scatter(input, src, dim=0, start=null, end=null, step=1)", slice_scatter),
      op("scatter_add(input, dim, index, src)", scatter_add),
      op("index_select(input, dim, index)", index_select),
      op("index_add(input, dim, index, source, *, alpha=1)", index_add),
      op("index_copy(input, dim, index, source)", index_copy),
      op("index_fill(input, dim, index, value)", index_fill),
      op("index_put(input, indices, values, accumulate=false)", put),
      op("masked_select(input, mask)", masked_select),
      op(
          "nonzero(input, *, as_tuple=false)",
          +[](In x, bool as_tuple) { return as_tuple ? nonzero_tuple(x) : Values{nonzero(x)}; }),
      op("nonzero_static(input, *, size, fill_value=-1)", nonzero_static),
      op("repeat_interleave(input, repeats, dim=null, *, output_size=null)",
         with<In, SymInt, MaybeDim, MaybeSize>(repeat_interleave)),
      op("repeat_interleave(input, repeats, dim=null, *, output_size=null)",
         with<In, In, MaybeDim, MaybeSize>(repeat_interleave)),
      op("repeat_interleave(repeats)", with<In>(repeat_interleave)),

      op(
          "index_add_(self, dim, index, source, *, alpha=1)",
          +[](In x, int64_t dim, In index, In source, Number alpha) {
            return x.index_add_(dim, index, source, alpha);
          }),
      op(
          "index_copy_(self, dim, index, source)",
          +[](In x, int64_t dim, In index, In source) {
            return x.index_copy_(dim, index, source);
          }),
      op(
          "scatter_(self, dim, index, src|value)",
          +[](In x, int64_t dim, In index, Either src) { return x.scatter_(dim, index, src); }),
      op(
          "scatter_add_(self, dim, index, src)",
          +[](In x, int64_t dim, In index, In src) { return x.scatter_add_(dim, index, src); }),
  };
}

}  // namespace lamina::conformance
