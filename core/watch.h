// Watch: a weak reference to a tensor that a compiled function captured.
//
// C++ does not show which handle a lambda reads, so a watch ends when the tensor dies and also
// when a handle that pointed at it before the watch began is assigned to or moved from. Past 63
// watches on one tensor, any handle counts.
#pragma once

#include <atomic>
#include <memory>

#include "lamina/core/tensor.h"

namespace lamina::internal {

class Watch {
 public:
  explicit Watch(const Tensor& tensor);

  bool ended() const { return target_->load(std::memory_order_acquire) == nullptr; }
  // Undefined once the watch has ended.
  Tensor get() const;

 private:
  std::shared_ptr<std::atomic<TensorImpl*>> target_;
};

}  // namespace lamina::internal
