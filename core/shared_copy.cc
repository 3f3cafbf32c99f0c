#include "lamina/core/shared_copy.h"

#include <cstring>

#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/core/device_memory.h"

namespace lamina::internal {
namespace {

using Range = std::pair<const std::byte*, size_t>;
using Copies = HashMap<Range, std::weak_ptr<void>>;

// The latest copy of each range. It is never destroyed, since tensors may die at exit.
constinit Copies* copies = nullptr;

std::shared_ptr<void> latest_copy(const Range& range) {
  const std::lock_guard lock(global_mutex(Lock::kSharedCopies));
  if (copies == nullptr) copies = new Copies;
  const auto found = copies->find(range);
  return found != copies->end() ? found->second.lock() : nullptr;
}

void forget_if_dead(const Range& range) {
  const std::lock_guard lock(global_mutex(Lock::kSharedCopies));
  const auto found = copies->find(range);
  if (found != copies->end() && found->second.expired()) copies->erase(found);
}

}  // namespace

std::shared_ptr<void> shared_copy(Device device, const std::byte* data, size_t size) {
  const Range range(data, size);
  const bool comparable = device == Device::cpu();
  if (std::shared_ptr<void> earlier = comparable ? latest_copy(range) : nullptr;
      earlier != nullptr && std::memcmp(earlier.get(), data, size) == 0) {
    return earlier;
  }
  std::shared_ptr<void> copy(allocate_on(device, size), [=](void* memory) {
    free_on(device, memory, range.second);
    if (comparable) forget_if_dead(range);
  });
  copy_on(device, copy.get(), data, size);
  if (comparable) {
    const std::lock_guard lock(global_mutex(Lock::kSharedCopies));
    (*copies)[range] = copy;
  }
  return copy;
}

}  // namespace lamina::internal
