// The helpers that primitives' rules are made of.
#pragma once

#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/primitives.h"
#include "lamina/ops/support/promotion.h"

namespace lamina::internal {

// A rule's results. Unlike a braced list, this moves them.
template <class... Results>
TensorList results(Results&&... values) {
  TensorList list;
  (list.push_back(std::forward<Results>(values)), ...);
  return list;
}

// The call's primitive again, on other operands or with other attributes.
inline TensorList again(const Call& call, std::initializer_list<Operand> operands) {
  return dispatch_all(call.primitive, operands, call.attributes);
}
inline TensorList again(const Call& call, std::initializer_list<Operand> operands,
                        AttributesRef attributes) {
  return dispatch_all(call.primitive, operands, attributes);
}

// ---- Pure views, unchecked and with no cell, for rules and the insides of composites. The first
// two return `x` itself when it has the shape already.

Tensor reshaped(const Tensor& x, const Shape& shape);
Tensor expanded(Tensor x, const Shape& shape);
Tensor sliced(const Tensor& x, int64_t dim, SymInt start, SymInt length);
Tensor concatenated(Tensors parts, int64_t dim);
// See core/types/pairs.h. The first returns a real tensor as it is.
Tensor as_pairs(const Tensor& z);
Tensor from_pairs(const Tensor& pairs);

// The dims before those of a matrix. A vector has none.
inline Shape batch_shape(const Tensor& x) {
  return subshape(x.shape(), 0, std::max<int64_t>(x.dim() - 2, 0));
}

// Whether `whole` is large, and `part` so much smaller that it pays to touch only the part. It goes
// by the traced sizes, and adds no guard.
bool is_small_part(const Shape& part, const Shape& whole);

// The dims from `first` up to, but not including, `end`.
inline Dims dims_between(int64_t first, int64_t end) {
  Dims dims;
  for (int64_t dim = first; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

// ---- Reductions.

// The dims to reduce, sorted and explicit. A 0-dim tensor has none.
inline Dims reduced_dims(const char* op, const Tensor& x, const Dims& dims) {
  Dims result = normalize_dims(op, dims, x);
  if (x.dim() == 0) return {};
  if (dims.empty()) return dims_between(0, x.dim());
  std::sort(result.begin(), result.end());
  return result;
}

inline SymInt reduced_count(const Tensor& x, const Dims& dims) {
  SymInt count = 1;
  for (const int64_t dim : dims) count *= x.shape()[dim];
  return count;
}

inline Tensor reduce(const Primitive& primitive, const Tensor& x, const Dims& dims, bool keepdim) {
  return dispatch(primitive, {x}, ReduceAttributes{dims, keepdim});
}

inline Shape reduced_shape(Shape shape, const Dims& dims, bool keepdim) {
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    shape = keepdim ? with_size(std::move(shape), *dim, 1) : without_dim(std::move(shape), *dim);
  }
  return shape;
}

// ---- Shape rules.

// The type of operand 0.
TensorType same_type(const Call& call, int output);

// Throws unless `dim` is one of the dims of `x`.
void check_dim(const Call& call, const Tensor& x, int64_t dim);

// ---- Derivatives. An undefined tensor is a zero.

// tangent * factor, where an exact zero on either side wins.
Tensor scale(const Tensor& tangent, const Operand& factor);
// tangent / divisor, where a zero tangent wins.
Tensor unscale(const Tensor& tangent, const Operand& divisor);
// tangent * slope, for a slope that arithmetic has computed. Its zeros do not win over a `steep`
// tangent, which may be infinite: the product would be a finite number that is wrong.
Tensor times_slope(const Tensor& tangent, const Operand& slope, bool steep);
// The tangent of a norm, which has a corner where `at_tip` holds. The tangent is divided by zero
// there, like a root's, so that a second derivative through the corner is NaN, not a wrong number.
Tensor with_cone(const JvpCall& call, const Tensor& tangent, const Tensor& at_tip);
// The product of stacks of matrices, where an exact zero on either side wins.
Tensor scale_matmul(const Tensor& a, const Tensor& b);

// `matmul`, with a result in the dtype that the operands are computed in. Its derivatives are
// rounded to the operands' dtype.
Tensor wide_matmul(const Tensor& a, const Tensor& b);
// `result`, with no NaN where the `cotangent` that it is linear in is zero all along `dims`.
Tensor zero_where_unread(const Tensor& result, const Tensor& cotangent, const Dims& dims);
// x * logarithm, and 0 where `x` is 0 unless the logarithm's argument `y` is NaN.
Tensor product_with_logarithm(const Operand& x, const Tensor& logarithm, const Tensor& y);
// Zeros that have the derivative of `x`.
Tensor perturbation(const Tensor& x);
Tensor add_tangents(const Tensor& a, const Tensor& b);
// Zeros that take no memory.
Tensor zeros_of(const TensorType& type);
// `tangent`, or zeros of the type of `primal`.
Tensor or_zeros(const Tensor& tangent, const Tensor& primal);
// The transpose of broadcasting from `shape`.
Tensor sum_to(Tensor x, const Shape& shape);

// For a primitive that is linear in all its operands together: itself, on the tangents.
TensorList linear_jvp(const JvpCall& call);
// For a primitive that is piecewise constant.
TensorList zero_jvp(const JvpCall& call);

// ---- Batching.

// The shape of one example of operand `i`.
Shape example_shape(const BatchCall& call, size_t i);
// Operand `i` with a dim in front: the batch, or if it has none, one of size 1.
Tensor with_leading_dim(const BatchCall& call, size_t i);
// Operand `i` with the batch in front, expanded if it has none.
Tensor with_batch(const BatchCall& call, size_t i);
// Each dim plus one.
Dims behind_batch(Dims dims);

// For a primitive that treats leading dims alike and needs them equal in all operands.
TensorList batch_leading(const BatchCall& call);
// For a primitive whose operands have one rank, and broadcast in their leading dims.
TensorList batch_broadcasting(const BatchCall& call);

// For a primitive whose attributes `A` hold one `dim`, and whose operands agree in the others.
template <class A>
TensorList batch_along_dim(const BatchCall& call) {
  A attributes = call.get<A>();
  ++attributes.dim;
  return batch_leading({{call.primitive, call.operands, attributes}, call.batched, call.size});
}

}  // namespace lamina::internal
