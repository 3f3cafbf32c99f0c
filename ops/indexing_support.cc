#include "lamina/ops/indexing_support.h"

#include "lamina/ops/elementwise.h"
#include "lamina/ops/promotion.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/rules.h"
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
  const Tensor verdict = where(all(condition), 0, -1);
  try {
    return checked_index(message, verdict, 0, 1, Negative::kRefuse);
  } catch (const IndexError&) {
    fail(message);
  }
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
  return x.shape() == shape ? x : reshape(x, shape);
}

Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? reshape(x, {1}) : x; }

Tensor along(const Tensor& x, int64_t dim, int64_t rank) {
  return shaped(x, with_size(Shape(rank, 1), dim, x.numel()));
}

Tensor gather_along(const Tensor& x, int64_t dim, const Tensor& index) {
  return dispatch(kGather, {x, index}, DimAttributes{dim});
}

}  // namespace lamina::internal
