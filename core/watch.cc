#include "lamina/core/watch.h"

#include <vector>

#include "lamina/core/fork.h"
#include "lamina/core/hash_map.h"

namespace lamina::internal {
namespace {

using Target = std::shared_ptr<std::atomic<TensorImpl*>>;

constinit std::mutex watches_mutex;

[[gnu::constructor(102)]] void guard_watches() { hold_across_fork<watches_mutex>(); }

// A tensor's are in the order that they began. The last place is shared by all that come after it.
HashMap<TensorImpl*, std::vector<Target>>& watches() {
  return lasting([] { return HashMap<TensorImpl*, std::vector<Target>>(); });
}

}  // namespace

Watch::Watch(const Tensor& tensor) {
  TensorImpl* impl = &tensor.impl();
  const std::lock_guard lock(watches_mutex);
  // What can fail comes before any change.
  Target fresh = std::make_shared<std::atomic<TensorImpl*>>(impl);
  auto found = watches().find(impl);
  if (found == watches().end()) {
    found = watches().emplace(impl, std::vector{fresh}).first;
  } else if (found->second.size() < kAlignment) {
    found->second.push_back(fresh);
  }
  std::vector<Target>& targets = found->second;
  Target& last = targets.back();
  if (last->load() == nullptr) last = std::move(fresh);
  target_ = last;
  impl->watches = static_cast<uint8_t>(targets.size());
}

Tensor Watch::get() const {
  // A tensor that dies between the load and the increment was being used by the function while
  // another thread dropped it, which is a race in an eager call too.
  TensorImpl* impl = target_->load(std::memory_order_acquire);
  if (impl != nullptr) impl->references.increment();
  return adopt(impl);
}

void end_watches(TensorImpl& impl, size_t spared, bool dying) noexcept {
  const std::lock_guard lock(watches_mutex);
  const auto found = watches().find(&impl);
  if (found == watches().end()) return;
  std::vector<Target>& targets = found->second;
  for (size_t i = spared; i < targets.size(); ++i) targets[i]->store(nullptr);
  // The count goes on, since the handles' stamps rest on it, unless the tensor is dying.
  if (dying) watches().erase(found);
}

}  // namespace lamina::internal
