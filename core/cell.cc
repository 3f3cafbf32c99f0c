#include "lamina/core/cell.h"

#include "lamina/core/dense.h"

namespace lamina::internal {

// NOLINTNEXTLINE(bugprone-exception-escape)
TensorImpl* Alias::move_to(void* memory) noexcept {
  static_assert(sizeof(Alias) <= kLargestImplBytes);
  auto* const moved = ::new (memory) Alias(type, Layout(layout), cell, std::move(value_));
  moved->detached = detached;
  moved->origin = origin;
  moved->version_ = version_;
  return moved;
}

Layout layout_of(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  if (impl.kind == TensorImpl::Kind::kDense) return static_cast<const Dense&>(impl).layout;
  if (impl.kind == TensorImpl::Kind::kAlias) return static_cast<const Alias&>(impl).layout;
  return {contiguous_strides(impl.type.shape), 0};
}

}  // namespace lamina::internal
