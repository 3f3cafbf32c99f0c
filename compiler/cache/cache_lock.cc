#include "lamina/compiler/cache/cache_lock.h"

#include <atomic>

#include "lamina/core/base/fork.h"

namespace lamina::internal {
namespace {

struct CacheLocks {
  struct alignas(64) Padded : std::mutex {};

  void lock() {
    for (std::mutex& each : all) each.lock();
  }
  void unlock() {
    for (std::mutex& each : all) each.unlock();
  }

  Padded all[16];
  std::atomic<size_t> handed = 0;
};
constinit CacheLocks cache_locks;

[[gnu::constructor(103)]] void guard_caches() { hold_across_fork<cache_locks>(); }

}  // namespace

std::mutex& next_cache_lock() {
  return cache_locks.all[cache_locks.handed++ % std::size(cache_locks.all)];
}

}  // namespace lamina::internal
