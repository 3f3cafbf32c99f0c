// Sorted values are gathered at positions that have no derivative, so only gather's rule is needed.
#include "lamina/ops/sorting.h"

#include <limits>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {

using namespace internal;

namespace {

TensorType infer_argsort(const Call& call, int /*output*/) {
  const Tensor& x = call.x();
  const auto& order = call.get<SortAttributes>();
  check_dim(call, x, order.dim);
  const SymInt count = order.count.value_or(x.shape()[order.dim]);
  if (count < 0 || count > x.shape()[order.dim]) {
    fail("argsort: dim ", order.dim, " of ", x.type(), " has no ", count, " entries");
  }
  return {with_size(x.shape(), order.dim, count), DType::kInt64, x.device()};
}

TensorType infer_searchsorted(const Call& call, int /*output*/) {
  const char* op = call.primitive.name;
  const Tensor& sequence = call.x(0);
  const Tensor& values = call.x(1);
  check_rank_at_least(op, sequence, 1);
  check_rank(op, values, sequence.dim());
  check_same_dtype(op, sequence, values);
  check_same_device(op, sequence, values);
  Shape shape = with_size(sequence.shape(), sequence.dim() - 1, 1);
  if (!broadcast_into(shape, values.shape())) {
    fail(op, ": the leading dims of ", sequence.type(), " and ", values.type(),
         " do not broadcast");
  }
  return {shape, DType::kInt64, values.device()};
}

Tensor order_of(const Tensor& x, int64_t dim, bool descending, std::optional<SymInt> count = {}) {
  return dispatch(kArgsort, {at_least_1d(x)}, SortAttributes{dim, descending, count});
}

// {the entries of `x` at `positions`, those positions}, both in `shape`.
std::tuple<Tensor, Tensor> picked(const Tensor& x, int64_t dim, const Tensor& positions,
                                  const Shape& shape) {
  return {shaped(gather_along(at_least_1d(x), dim, positions), shape), shaped(positions, shape)};
}

std::tuple<Tensor, Tensor> extreme(const char* op, const Primitive& locate, const Tensor& x,
                                   int64_t dim, bool keepdim) {
  dim = normalize_dim(op, dim, x);
  const Tensor source = at_least_1d(x);
  if (source.shape()[dim] == 0) fail(op, ": dim ", dim, " of ", x.type(), " is empty");
  const Tensor positions = unsqueeze(dispatch(locate, {source}, DimAttributes{dim}), dim);
  return picked(x, dim, positions,
                keepdim && x.dim() != 0 ? positions.shape() : without_dim(source.shape(), dim));
}

bool searches_right(const SearchsortedOptions& options) {
  if (!options.side) return options.right;
  if (*options.side == "right") return true;
  if (*options.side != "left") {
    fail("searchsorted: side must be \"left\" or \"right\", not \"", *options.side, "\"");
  }
  if (options.right) fail("searchsorted: side is \"left\", but right is set");
  return false;
}

Tensor in_order(const Tensor& sequence, const Tensor& sorter) {
  if (!sorter.defined()) return sequence;
  if (sorter.shape() != sequence.shape()) {
    fail("searchsorted: the sorter ", sorter.type(), " must have the shape of the sequence ",
         sequence.type());
  }
  check_same_device("searchsorted", sequence, sorter);
  const int64_t last = sequence.dim() - 1;
  return gather_along(
      sequence, last,
      checked_index("searchsorted", sorter, last, sequence.size(last), Negative::kRefuse));
}

// The usual promotion, except that it never narrows an integer so that it wraps.
DType search_dtype(const Tensor& sequence, const Operand& values) {
  const DType dtype = result_type(sequence, values);
  if (is_floating_point(dtype)) return dtype;
  if (values.is_tensor()) return promote_types(dtype, values.tensor().dtype());
  return DType::kInt64;
}

}  // namespace

constinit const Primitive internal::kArgsort = {.name = "argsort",
                                                .family = Family::kDiscrete,
                                                .attributes = &kSchema<SortAttributes>,
                                                .infer = infer_argsort,
                                                .jvp = zero_jvp,
                                                .batch = batch_along_dim<SortAttributes>};

constinit const Primitive internal::kSearchsorted = {.name = "searchsorted",
                                                     .family = Family::kDiscrete,
                                                     .attributes = &kSchema<SearchAttributes>,
                                                     .infer = infer_searchsorted,
                                                     .jvp = zero_jvp,
                                                     .batch = batch_broadcasting,
                                                     .operand_count = 2};

std::tuple<Tensor, Tensor> sort(const Tensor& x, int64_t dim, bool descending, bool /*stable*/) {
  dim = normalize_dim("sort", dim, x);
  return picked(x, dim, order_of(x, dim, descending), x.shape());
}

Tensor argsort(const Tensor& x, int64_t dim, bool descending, bool /*stable*/) {
  return shaped(order_of(x, normalize_dim("argsort", dim, x), descending), x.shape());
}

std::tuple<Tensor, Tensor> topk(const Tensor& x, SymInt k, int64_t dim, bool largest,
                                bool /*sorted*/) {
  dim = normalize_dim("topk", dim, x);
  if (x.dim() == 0 ? k != 1 : k < 0 || k > x.shape()[dim]) {
    fail("topk: cannot take ", k, " entries along dim ", dim, " of ", x.type());
  }
  const Tensor positions = order_of(x, dim, largest, k);
  return picked(x, dim, positions, x.dim() == 0 ? x.shape() : positions.shape());
}

Tensor searchsorted(const Tensor& sequence, const Operand& values,
                    const SearchsortedOptions& options) {
  const char* op = "searchsorted";
  const bool right = searches_right(options);
  check_rank_at_least(op, sequence, 1);
  const Shape shape = values.is_tensor() ? values.tensor().shape() : Shape();
  const bool shared = sequence.dim() == 1;
  if (!shared && (rank(shape) != sequence.dim() ||
                  subshape(shape, 0, -1) != subshape(sequence.shape(), 0, -1))) {
    fail(op, ": the sequence ", sequence.type(), " is not a vector, so the values ",
         describe(values), " must agree with it in all dims but the last");
  }
  if (values.is_tensor()) check_same_device(op, sequence, values.tensor());
  if (options.out_int32 && sequence.size(-1) > std::numeric_limits<int32_t>::max()) {
    fail(op, ": the positions in ", sequence.type(), " do not fit in int32");
  }
  const DType dtype = search_dtype(sequence, values);
  const Tensor sought = as_tensor(values, dtype, sequence.device());
  const Tensor positions = dispatch(
      kSearchsorted,
      {in_order(sequence, options.sorter).to(dtype), shared ? along(sought, 0, 1) : sought},
      SearchAttributes{right});
  return shaped(positions, shape).to(options.out_int32 ? DType::kInt32 : DType::kInt64);
}

Tensor bucketize(const Operand& values, const Tensor& boundaries, bool out_int32, bool right) {
  check_rank("bucketize", boundaries, 1);
  return searchsorted(boundaries, values, {.out_int32 = out_int32, .right = right});
}

std::tuple<Tensor, Tensor> max(const Tensor& x, int64_t dim, bool keepdim) {
  return extreme("max", kArgmax, x, dim, keepdim);
}

std::tuple<Tensor, Tensor> min(const Tensor& x, int64_t dim, bool keepdim) {
  return extreme("min", kArgmin, x, dim, keepdim);
}

Tensor max(const Tensor& a, const Tensor& b) {
  broadcast_shape("max", {a, b});
  return maximum(a, b);
}

Tensor min(const Tensor& a, const Tensor& b) {
  broadcast_shape("min", {a, b});
  return minimum(a, b);
}

}  // namespace lamina
