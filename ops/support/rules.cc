#include "lamina/ops/support/rules.h"

#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/range.h"

namespace lamina::internal {
namespace {

template <class Prepare>
TensorList again_with_each(const Call& call, Prepare prepare) {
  TensorList held;
  for (size_t i = 0; i < call.operands.size(); ++i) held.push_back(prepare(i));
  const OperandList operands(held.begin(), held.end());
  return dispatch_all(Call{call.primitive, operands, call.attributes});
}

}  // namespace

TensorType same_type(const Call& call, int /*output*/) { return call.x().type(); }

void check_dim(const Call& call, const Tensor& x, int64_t dim) {
  if (dim < 0 || dim >= x.dim()) {
    fail<IndexError>(call.primitive.name, ": ", x.type(), " has no dim ", dim);
  }
}

Tensor scale(const Tensor& tangent, const Operand& factor) {
  return tangent.defined() ? dispatch(kScale, {tangent, factor}) : Tensor();
}

Tensor unscale(const Tensor& tangent, const Operand& divisor) {
  return tangent.defined() ? dispatch(kUnscale, {tangent, divisor}) : Tensor();
}

Tensor times_slope(const Tensor& tangent, const Operand& slope, bool steep) {
  if (!tangent.defined()) return {};
  return dispatch(steep && slope.is_tensor() ? kChain : kScale, {tangent, slope});
}

Tensor with_cone(const JvpCall& call, const Tensor& tangent, const Tensor& at_tip) {
  call.steepens = true;
  return unscale(tangent, logical_not(at_tip).to(tangent.dtype()));
}

Tensor zero_where_unread(const Tensor& result, const Tensor& cotangent, const Dims& dims) {
  if (is_surely_finite(result)) return result;
  const Tensor unread = all(cotangent == 0, dims, /*keepdim=*/true);
  return where(unread & isnan(result), 0, result);
}

Tensor perturbation(const Tensor& x) { return dispatch(kPerturbation, {x}); }

Tensor add_tangents(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return dispatch(kAdd, {a, b});
}

bool is_small_part(const Shape& part, const Shape& whole) {
  const double count = hinted_count(whole);
  return count >= 1024 && 4 * hinted_count(part) <= count;
}

Tensor zeros_of(const TensorType& type) {
  if (is_complex(type.dtype))
    return expanded(from_pairs(zeros_of({{2}, real_dtype(type.dtype), type.device})), type.shape);
  Tensor zero = dispatch(kFull, {}, FullAttributes{{{}, type.dtype, type.device}, 0});
  if (type.shape.empty()) return zero;
  return dispatch(kExpand, {zero}, ShapeAttributes{type.shape});
}

Tensor or_zeros(const Tensor& tangent, const Tensor& primal) {
  return tangent.defined() ? tangent : zeros_of(primal.type());
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  return identical(x.shape(), shape) ? x : dispatch(kReshape, {x}, ShapeAttributes{shape});
}

Tensor expanded(Tensor x, const Shape& shape) {
  if (!x.defined() || identical(x.shape(), shape)) return x;
  return dispatch(kExpand, {x}, ShapeAttributes{shape});
}

Tensor as_pairs(const Tensor& z) { return z.is_complex() ? dispatch(kViewAsReal, {z}) : z; }

Tensor from_pairs(const Tensor& pairs) { return dispatch(kViewAsComplex, {pairs}); }

Tensor sliced(const Tensor& x, int64_t dim, SymInt start, SymInt length) {
  return dispatch(kSlice, {x}, SliceAttributes{dim, start, length, 1});
}

Tensor concatenated(Tensors parts, int64_t dim) {
  const OperandList operands(parts.begin(), parts.end());
  return dispatch(Call{kConcat, operands, DimAttributes{dim}});
}

Tensor sum_to(Tensor x, const Shape& shape) {
  if (!x.defined() || identical(x.shape(), shape)) return x;
  const int64_t extra = x.dim() - rank(shape);
  Dims dims;
  for (int64_t d = 0; d < x.dim(); ++d) {
    const SymInt size = d < extra ? SymInt(1) : shape[d - extra];
    if (identical(size, 1) ? !identical(x.shape()[d], 1) : x.shape()[d] != size) dims.push_back(d);
  }
  if (dims.empty()) return reshaped(x, shape);
  return reshaped(dispatch(kSum, {x}, ReduceAttributes{dims, extra == 0}), shape);
}

TensorList linear_jvp(const JvpCall& call) {
  if (call.operands.size() == 1) return again(call, {call.t()});
  return again_with_each(call, [&](size_t i) { return or_zeros(call.t(i), call.x(i)); });
}

TensorList zero_jvp(const JvpCall& call) { return TensorList(call.outputs.size()); }

Shape example_shape(const BatchCall& call, size_t i) {
  return call.batched[i] ? without_dim(call.x(i).shape(), 0) : call.x(i).shape();
}

Tensor with_leading_dim(const BatchCall& call, size_t i) {
  return call.batched[i] ? call.x(i) : reshaped(call.x(i), with_dim(call.x(i).shape(), 0, 1));
}

Tensor with_batch(const BatchCall& call, size_t i) {
  if (call.batched[i]) return call.x(i);
  return expanded(call.x(i), with_dim(call.x(i).shape(), 0, call.size));
}

Dims behind_batch(Dims dims) {
  for (int64_t& dim : dims) ++dim;
  return dims;
}

TensorList batch_leading(const BatchCall& call) {
  return again_with_each(call, [&](size_t i) { return with_batch(call, i); });
}

TensorList batch_broadcasting(const BatchCall& call) {
  return again_with_each(call, [&](size_t i) { return with_leading_dim(call, i); });
}

}  // namespace lamina::internal
