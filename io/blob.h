// from_blob for memory that the tensor is to free.
#pragma once

#include <concepts>
#include <memory>
#include <optional>

#include "lamina/ops/factories.h"

namespace lamina {
namespace internal {
// As `borrow`. The storage keeps `owner` until it dies.
Tensor adopt_memory(void* data, DType dtype, const Shape& shape,
                    const std::optional<Shape>& strides, bool read_only,
                    std::shared_ptr<void> owner, Device device = Device::cpu());

// Whether `x` is backed by memory whose owner allows no write.
bool is_read_only(const Tensor& x);
}  // namespace internal

// A CPU tensor over `data` that calls `deleter(data)` once, when it and all its views are gone, or
// at once if this throws. That may be on any thread, and the deleter must not throw.
template <class T, std::invocable<T*> Deleter>
Tensor from_blob(T* data, const Shape& shape, const std::optional<Shape>& strides,
                 Deleter deleter) {
  using Element = std::remove_const_t<T>;
  auto* const address = const_cast<Element*>(data);
  return internal::adopt_memory(address, dtype_of<Element>(), shape, strides, std::is_const_v<T>,
                                std::shared_ptr<Element>(address, std::move(deleter)));
}
template <class T, std::invocable<T*> Deleter>
Tensor from_blob(T* data, const Shape& shape, std::initializer_list<SymInt> strides,
                 Deleter deleter) {
  return from_blob(data, shape, std::optional<Shape>(strides), std::move(deleter));
}
template <class T, std::invocable<T*> Deleter>
Tensor from_blob(T* data, const Shape& shape, Deleter deleter) {
  return from_blob(data, shape, std::optional<Shape>(), std::move(deleter));
}

}  // namespace lamina
