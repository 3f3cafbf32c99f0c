#include "lamina/core/watch.h"

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace lamina::internal {
namespace {

struct Watches {
  absl::Mutex mutex;
  absl::flat_hash_map<TensorImpl*, std::shared_ptr<std::atomic<TensorImpl*>>> targets;
};

Watches& watches() {
  static auto* const all = new Watches;  // Tensors may die during static destruction.
  return *all;
}

}  // namespace

Watch::Watch(const Tensor& tensor) {
  TensorImpl* impl = &tensor.impl();
  auto fresh = std::make_shared<std::atomic<TensorImpl*>>(impl);
  absl::MutexLock lock(&watches().mutex);
  target_ = watches().targets.try_emplace(impl, std::move(fresh)).first->second;
  impl->watched = true;
}

Tensor Watch::get() const {
  // A tensor that dies between the load and the increment was being used by the function while
  // another thread dropped it, which is a race in an eager call too.
  TensorImpl* impl = target_->load(std::memory_order_acquire);
  if (impl != nullptr) impl->references.increment();
  return Tensor::adopt(impl);
}

void end_watch(TensorImpl& impl) noexcept {
  absl::MutexLock lock(&watches().mutex);
  impl.watched = false;
  if (auto entry = watches().targets.extract(&impl)) entry.mapped()->store(nullptr);
}

}  // namespace lamina::internal
