// The primitives that read and write at indices, with their rules.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal {
namespace {

void check_int64(const char* op, const Tensor& index) {
  if (index.dtype() != DType::kInt64) fail(op, ": indices must be int64, not ", index.type());
}

void validate_index_check(const Call& call) {
  const auto& check = call.get<CheckIndexAttributes>();
  expect(check.op != nullptr, "it names no op");
  expect(check.size >= 0, "the size is negative");
}

TensorType infer_check_index(const Call& call, int /*output*/) {
  check_int64(call.get<CheckIndexAttributes>().op, call.x());
  return call.x().type();
}

// Operand 1 indexes operand 0. Returns the dim.
int64_t check_indexing(const Call& call) {
  const char* op = call.primitive.name;
  const int64_t dim = call.get<DimAttributes>().dim;
  check_dim(call, call.x(), dim);
  check_int64(op, call.x(1));
  check_rank(op, call.x(1), call.x().dim());
  check_same_device(op, call.x(), call.x(1));
  return dim;
}

DimAttributes dim_behind_batch(const BatchCall& call) {
  return {call.get<DimAttributes>().dim + 1};
}

// ---- Gather.

TensorType infer_gather(const Call& call, int /*output*/) {
  const int64_t dim = check_indexing(call);
  const Tensor& x = call.x();
  const Tensor& index = call.x(1);
  Shape shape = with_size(x.shape(), dim, 1);
  if (!broadcast_into(shape, index.shape())) {
    fail("gather: ", x.type(), " and the index ", index.type(), " do not broadcast outside dim ",
         dim);
  }
  return {shape, x.dtype(), x.device()};
}

TensorList gather_jvp(const JvpCall& call) { return again(call, {call.t(), call.x(1)}); }

TensorList gather_transpose(const TransposeCall& call) {
  const Tensor zeros = zeros_of(call.x().type());
  return results(dispatch(kScatterAdd, {zeros, call.x(1), call.cotangent()}, call.attributes),
                 Tensor());
}

TensorList gather_batch(const BatchCall& call) {
  return again(call, {with_leading_dim(call, 0), with_leading_dim(call, 1)},
               dim_behind_batch(call));
}

// ---- Scatter.

TensorType infer_scatter(const Call& call, int /*output*/) {
  const char* op = call.primitive.name;
  const int64_t dim = check_indexing(call);
  const Tensor& base = call.x();
  const Tensor& index = call.x(1);
  const Tensor& updates = call.x(2);
  check_same_dtype(op, base, updates);
  check_same_device(op, base, updates);
  check_rank(op, updates, base.dim());
  const Shape lanes = with_size(base.shape(), dim, updates.shape()[dim]);
  const bool fit = &call.primitive == &kScatterAdd ? broadcasts_to(lanes, updates.shape())
                                                   : lanes == updates.shape();
  if (!fit || !broadcasts_to(index.shape(), updates.shape())) {
    fail(op, ": cannot put ", updates.type(), " into ", base.type(), " at the index ", index.type(),
         " along dim ", dim);
  }
  return base.type();
}

TensorList scatter_jvp(const JvpCall& call) {
  return again(call, {or_zeros(call.t(0), call.x(0)), call.x(1), or_zeros(call.t(2), call.x(2))});
}

TensorList scatter_add_jvp(const JvpCall& call) {
  return call.t(2).defined() ? scatter_jvp(call) : results(call.t(0));
}

// The cotangent at the position of each update.
Tensor cotangent_of_updates(const TransposeCall& call) {
  const Tensor picked = dispatch(kGather, {call.cotangent(), call.x(1)}, call.attributes);
  const Shape& shape = call.x(2).shape();
  return picked.shape() == shape ? picked : expand(picked, shape);
}

TensorList scatter_add_transpose(const TransposeCall& call) {
  return results(call.linear[0] ? call.cotangent() : Tensor(), Tensor(),
                 call.linear[2] ? cotangent_of_updates(call) : Tensor());
}

// Which updates are not overwritten: scatter each update's number, and see which are gathered back.
Tensor survivors(const TransposeCall& call) {
  const int64_t dim = call.get<DimAttributes>().dim;
  const Tensor& index = call.x(1);
  const SymInt count = call.x(2).shape()[dim];
  const Tensor numbers = expand(along(arange(count, index.options()), dim, index.dim()),
                                with_size(index.shape(), dim, count));
  const Tensor slots = zeros_of(
      {with_size(index.shape(), dim, call.x().shape()[dim]), DType::kInt64, index.device()});
  const Tensor last = dispatch(kScatter, {slots, index, numbers}, call.attributes);
  return gather_along(last, dim, index) == numbers;
}

TensorList scatter_transpose(const TransposeCall& call) {
  TensorList cotangents(3);
  if (call.linear[2]) {
    cotangents[2] = cotangent_of_updates(call);
    if (!identical(call.x(2).shape()[call.get<DimAttributes>().dim], 1))
      cotangents[2] = where(survivors(call), cotangents[2], 0);
  }
  if (call.linear[0]) {
    const Tensor zeros = zeros_of(call.x(2).type());
    cotangents[0] =
        dispatch_updating(kScatter, {call.cotangent(), call.x(1), zeros}, call.attributes);
  }
  return cotangents;
}

TensorList scatter_batch(const BatchCall& call) {
  if (call.donates) {
    return results(dispatch_updating(call.primitive,
                                     {call.x(), with_leading_dim(call, 1), with_batch(call, 2)},
                                     dim_behind_batch(call)));
  }
  return again(call, {with_batch(call, 0), with_leading_dim(call, 1), with_batch(call, 2)},
               dim_behind_batch(call));
}

}  // namespace

void fail_index(const char* op, int64_t index, int64_t dim, int64_t size) {
  if (dim != CheckIndexAttributes::kAssertion)
    fail<IndexError>(op, ": index ", index, " is out of range for dim ", dim, " of size ", size);
  const std::string_view message = op;
  const size_t place = message.find("{}");
  if (place == std::string_view::npos) fail(op);
  double number = std::nan("");
  if (index < -1) {
    const int64_t code = -2 - index;
    const int64_t steps = code / 2;
    number = std::exp2(static_cast<double>(steps) / QuotedNumber::kSteps - QuotedNumber::kLimit);
    if (code % 2 != 0) number = -number;
  }
  fail(message.substr(0, place), absl::StrCat(number), message.substr(place + 2));
}

constinit const Primitive kCheckIndex = {.name = "check_index",
                                         .family = Family::kDiscrete,
                                         .attributes = &kSchema<CheckIndexAttributes>,
                                         .infer = infer_check_index,
                                         .validate = validate_index_check,
                                         .jvp = zero_jvp,
                                         .batch = batch_leading};

constinit const Primitive kGather = {.name = "gather",
                                     .family = Family::kIndexing,
                                     .attributes = &kSchema<DimAttributes>,
                                     .infer = infer_gather,
                                     .jvp = gather_jvp,
                                     .transpose = gather_transpose,
                                     .batch = gather_batch,
                                     .operand_count = 2};

constinit const Primitive kScatter = {.name = "scatter",
                                      .family = Family::kIndexing,
                                      .attributes = &kSchema<DimAttributes>,
                                      .infer = infer_scatter,
                                      .jvp = scatter_jvp,
                                      .transpose = scatter_transpose,
                                      .batch = scatter_batch,
                                      .operand_count = 3,
                                      .updates = true};

constinit const Primitive kScatterAdd = {.name = "scatter_add",
                                         .family = Family::kIndexing,
                                         .attributes = &kSchema<DimAttributes>,
                                         .infer = infer_scatter,
                                         .jvp = scatter_add_jvp,
                                         .transpose = scatter_add_transpose,
                                         .batch = scatter_batch,
                                         .operand_count = 3,
                                         .updates = true};

}  // namespace lamina::internal
