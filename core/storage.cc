#include "lamina/core/storage.h"

#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/core/device_memory.h"

namespace lamina::internal {
namespace {}  // namespace

void Storage::allocate_data() {
  data = static_cast<std::byte*>(allocate_on(device, bytes));
  owns_data_ = true;
}

void Storage::link(Storage& source) {
  source.references.increment();
  source_ = &source;
  previous_ = nullptr;
  next_ = source.snapshots_;
  if (next_ != nullptr) next_->previous_ = this;
  source.snapshots_ = this;
}

// Returns the old source, for the caller to release once the mutex is free.
Storage* Storage::unlink() {
  Storage* source = source_.exchange(nullptr);
  if (source == nullptr) return nullptr;
  if (next_ != nullptr) next_->previous_ = previous_;
  if (previous_ != nullptr) {
    previous_->next_ = next_;
  } else {
    source->snapshots_ = next_;
  }
  return source;
}

Storage* Storage::take_copy() {
  const std::byte* shared = data;
  allocate_data();
  copy_on(device, data, shared, bytes);
  return unlink();
}

void Storage::share(Storage& source) {
  const std::lock_guard lock(global_mutex(Lock::kSnapshots));
  was_shared_ = true;
  link(source);
}

void Storage::unshare(const std::byte* first, size_t count) {
  // Snapshots of one range, such as a weight that a loop saved many times, share a single copy.
  HashMap<std::pair<const std::byte*, size_t>, std::shared_ptr<Storage>> copies;
  std::shared_ptr<Storage> old_source;
  const auto release = [](Storage* storage) { storage->release(); };
  const std::lock_guard lock(global_mutex(Lock::kSnapshots));
  if (source_ != nullptr) old_source.reset(take_copy(), release);
  for (Storage *snapshot = snapshots_, *next = nullptr; snapshot != nullptr; snapshot = next) {
    next = snapshot->next_;
    if (snapshot->data >= first + count || snapshot->data + snapshot->bytes <= first) continue;
    std::shared_ptr<Storage>& copy = copies[{snapshot->data, snapshot->bytes}];
    if (copy == nullptr) {
      void* block = allocate_host(sizeof(Storage));
      copy.reset(new (block) Storage(block, sizeof(Storage), nullptr, snapshot->bytes), release);
      copy->device = device;
      copy->allocate_data();
      copy_on(device, copy->data, snapshot->data, copy->bytes);
    }
    snapshot->unlink()->release();  // Never the last reference: the writer holds one.
    snapshot->data = copy->data;
    snapshot->link(*copy);
  }
}

void Storage::destroy() {
  if (was_shared_.load(std::memory_order_relaxed)) {
    std::unique_lock lock(global_mutex(Lock::kSnapshots));
    Storage* source = unlink();
    lock.unlock();
    if (source != nullptr) source->release();
  }
  if (owns_data_) free_on(device, data, bytes);
  void* block = block_;
  const size_t block_bytes = block_bytes_;
  this->~Storage();
  free_host(block, block_bytes);
}

}  // namespace lamina::internal
