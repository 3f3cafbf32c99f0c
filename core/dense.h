// Dense: the one kind of tensor that has memory. Kernels are handed these; no other code reads it.
#pragma once

#include "lamina/core/layout.h"
#include "lamina/core/storage.h"
#include "lamina/core/tensor.h"

namespace lamina::internal {

class Dense final : public TensorImpl {
 public:
  // A contiguous tensor whose elements are not initialised.
  static Tensor allocate(const TensorType& type);
  // A tensor over memory that the caller keeps alive.
  static Tensor borrow(const TensorType& type, const Shape& strides, void* data);

  // Another view of the same storage.
  Tensor view(const TensorType& type, Layout layout) const;
  // A tensor with these values that no later write changes. Few bytes are copied now, and many
  // only if a write comes.
  Tensor snapshot() const;

  // Whether no other handle or view reaches the memory, and the tensor fills it in order.
  bool is_sole_owner() const;

  DType dtype() const { return type.dtype; }
  int64_t dim() const { return rank(type.shape); }
  int64_t size(int64_t dim) const { return type.shape[dim]; }
  int64_t stride(int64_t dim) const { return layout.strides[dim]; }

  // The first element.
  std::byte* bytes() const {
    return storage->data + static_cast<int64_t>(layout.offset) * element_size(type.dtype);
  }
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(bytes());
  }
  // From the first element to the end of the last.
  size_t extent_bytes() const { return extent(type.shape, layout.strides) * element_size(dtype()); }

  Storage* const storage;
  const Layout layout;
  const int64_t numel;
  const bool contiguous;

 private:
  Dense(const TensorType& type, Storage* storage, int64_t numel);
  Dense(const TensorType& type, Storage* storage, Layout layout, bool shares_block);
  void destroy() override;

  const bool shares_block_;
};

// Null unless `x` is dense and its memory holds its value.
inline const Dense* as_dense(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  if (impl.kind != TensorImpl::Kind::kDense) return nullptr;
  const auto* dense = static_cast<const Dense*>(&impl);
  return dense->storage->cell == nullptr ? dense : nullptr;
}

}  // namespace lamina::internal
