#include "lamina/core/watch.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace lamina::internal {
namespace {

using Target = std::shared_ptr<std::atomic<TensorImpl*>>;

struct Watches {
  absl::Mutex mutex;
  // In the order that they began. The last place is shared by all that come after it.
  absl::flat_hash_map<TensorImpl*, std::vector<Target>> targets;
};

Watches& watches() {
  static auto* const all = new Watches;  // Tensors may die during static destruction.
  return *all;
}

}  // namespace

Watch::Watch(const Tensor& tensor) {
  TensorImpl* impl = &tensor.impl();
  absl::MutexLock lock(&watches().mutex);
  std::vector<Target>& targets = watches().targets[impl];
  if (targets.size() < kAlignment) targets.emplace_back();
  Target& last = targets.back();
  if (last == nullptr || last->load() == nullptr)
    last = std::make_shared<std::atomic<TensorImpl*>>(impl);
  target_ = last;
  impl->watches = static_cast<uint8_t>(targets.size());
}

Tensor Watch::get() const {
  // A tensor that dies between the load and the increment was being used by the function while
  // another thread dropped it, which is a race in an eager call too.
  TensorImpl* impl = target_->load(std::memory_order_acquire);
  if (impl != nullptr) impl->references.increment();
  return Tensor::adopt(impl);
}

void end_watches(TensorImpl& impl, size_t spared, bool dying) noexcept {
  absl::MutexLock lock(&watches().mutex);
  const auto found = watches().targets.find(&impl);
  if (found == watches().targets.end()) return;
  std::vector<Target>& targets = found->second;
  for (size_t i = spared; i < targets.size(); ++i) targets[i]->store(nullptr);
  // The count goes on, since the handles' stamps rest on it, unless the tensor is dying.
  if (dying) watches().targets.erase(found);
}

}  // namespace lamina::internal
