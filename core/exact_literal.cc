#include "lamina/core/exact_literal.h"

namespace lamina::internal {

void set_exact_values(const Dense& literal, std::shared_ptr<const double> exact) {
  literal.storage->owner = std::const_pointer_cast<double>(std::move(exact));
  literal.storage->is_literal.store(true, std::memory_order_relaxed);
}

std::shared_ptr<const double> exact_values(const Dense& x) {
  if (!has_exact_values(x)) return nullptr;
  const std::shared_ptr<void>& all = x.storage->owner;
  return {all, static_cast<const double*>(all.get()) + int64_t{x.layout.offset}};
}

Tensor exact_view(const Dense& x) {
  return Dense::borrow({x.type.shape, DType::kFloat64}, x.layout.strides,
                       const_cast<double*>(exact_values(x).get()));
}

}  // namespace lamina::internal
