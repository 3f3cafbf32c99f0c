#include "lamina/ops/index/indices.h"

#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/profile.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal {

Tensor checked_index(const char* op, const Tensor& index, int64_t dim, SymInt size,
                     Negative negative) {
  if (index.dtype() != DType::kInt64 && index.dtype() != DType::kInt32) {
    fail(op, ": indices must be int64 or int32, not ", index.type());
  }
  return dispatch(kCheckIndex, {index.to(DType::kInt64)},
                  CheckIndexAttributes{op, dim, size, negative == Negative::kWrap});
}

Tensor require(const char* message, const Tensor& condition) {
  return checked_index(message, where(all(condition), 0, -1), CheckIndexAttributes::kAssertion, 1,
                       Negative::kRefuse);
}

Tensor require(const char* message, const Tensor& condition, const Tensor& number) {
  const Tensor x = dispatch(kDetach, {number.to(DType::kFloat64)});
  const Tensor exponent = clamp(log2(abs(x)), -QuotedNumber::kLimit, QuotedNumber::kLimit);
  const Tensor size = round((exponent + QuotedNumber::kLimit) * QuotedNumber::kSteps);
  const Tensor code = where(isnan(x), -1, -2 - (size * 2 + (x < 0))).to(DType::kInt64);
  return checked_index(message, where(all(condition), 0, code), CheckIndexAttributes::kAssertion, 1,
                       Negative::kRefuse);
}

Tensor element_for(const char* op, const Operand& value, const Tensor& x) {
  if (value.is_tensor()) {
    if (value.tensor().dim() != 0) {
      fail(op, ": the value must be a number or a 0-dim tensor, not ", value.tensor().type());
    }
    return value.tensor().to(x.options());
  }
  if (!fits(value.number(), x.dtype())) {
    fail(op, ": the value ", value.number(), " does not fit in ", x.type());
  }
  return as_tensor(value, x.dtype(), x.device());
}

Tensor shaped(const Tensor& x, const Shape& shape) {
  return identical(x.shape(), shape) ? x : reshape(x, shape);
}

Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? reshape(x, {1}) : x; }

Tensor along(const Tensor& x, int64_t dim, int64_t rank) {
  return shaped(x, with_size(Shape(rank, 1), dim, x.numel()));
}

Tensor gather_along(const Tensor& x, int64_t dim, const Tensor& index) {
  return dispatch(kGather, {x, index}, DimAttributes{dim});
}

Tensor Scatter::into(const Tensor& base) const {
  return dispatch(primitive, {base, positions, updates}, DimAttributes{dim});
}

bool Scatter::try_in_place(const Tensor& base, const Tensor& destination) const {
  const Operand operands[] = {base, positions, updates};
  const DimAttributes attributes{dim};
  const Call call{primitive, operands, attributes};
  if (!is_plain(call) || as_dense(destination) == nullptr || updates.numel() == 0) return false;
  const Dense& target = *as_dense(base);
  if (!target.contiguous || target.lineage() != nullptr ||
      target.storage != as_dense(destination)->storage ||
      share_memory(target, *as_dense(positions)) || share_memory(target, *as_dense(updates))) {
    return false;
  }
  primitive.infer(call, 0);
  const Kernel kernel = find_kernel(primitive, base.device());
  const Timed timed(primitive.name);
  prepare_write(target);
  kernel(KernelCall(call, {&base, 1}));
  return true;
}

}  // namespace lamina::internal
