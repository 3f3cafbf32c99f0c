// Dense: the one kind of tensor that has memory. Kernels are handed these; no other code reads it.
#pragma once

#include "lamina/core/storage.h"
#include "lamina/core/tensor.h"
#include "lamina/core/types/layout.h"

namespace lamina::internal {

class Dense final : public TensorImpl {
 public:
  // A contiguous tensor whose elements are not initialised.
  static Tensor allocate(const TensorType& type);
  // A tensor over memory that the caller, or `owner`, keeps alive.
  static Tensor borrow(const TensorType& type, const Shape& strides, void* data,
                       std::shared_ptr<void> owner = {});

  // Another view of the same storage, with the same lineage.
  Tensor view(const TensorType& type, Layout layout) const;
  // A view of its elements as pairs: see core/types/pairs.h.
  Tensor pairs() const;
  // An untracked tensor with these values, which no later write changes. It is copy-on-write,
  // unless it is small or the user could write to it through a raw pointer, when it is copied at
  // once.
  Tensor snapshot() const;

  // Whether no other handle or view reaches the memory, and the tensor fills it contiguously.
  bool is_sole_owner() const;

  const std::shared_ptr<Lineage>& lineage() const {
    return history != nullptr ? history->lineage : storage->lineage;
  }
  // Whether it requires grad, so that calls on it are recorded.
  bool is_tracked() const { return lineage() != nullptr && lineage()->source; }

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
  mutable std::unique_ptr<History> history;
  const bool contiguous;

 private:
  Dense(const TensorType& type, Storage* storage, int64_t numel);
  Dense(const TensorType& type, Storage* storage, Layout layout, bool shares_block);
  void destroy() override;
  TensorImpl* move_to(void* memory) noexcept override;  // NOLINT(bugprone-exception-escape)

  const bool shares_block_;
};

// Null unless `x` is dense and its memory holds its value.
inline const Dense* as_dense(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  if (impl.kind != TensorImpl::Kind::kDense) return nullptr;
  const auto* dense = static_cast<const Dense*>(&impl);
  return dense->storage->cell == nullptr ? dense : nullptr;
}

inline bool is_tracked(const Tensor& x) {
  const Dense* dense = as_dense(x);
  return dense != nullptr && dense->is_tracked();
}

// Null unless `x` is dense and neither a level nor eager autograd needs to see a call on it.
inline const Dense* as_plain(const Tensor& x) {
  const Dense* dense = as_dense(x);
  return dense != nullptr && !dense->is_tracked() ? dense : nullptr;
}

}  // namespace lamina::internal
