#include "lamina/core/base/fork.h"

#include <pthread.h>

namespace lamina::internal {
namespace {

constexpr size_t kSharedMutexes = 16;

struct alignas(64) PaddedMutex : std::mutex {};

// In the order of locking.
constinit PaddedMutex mutexes[kSharedMutexes + static_cast<size_t>(Lock::kCount)];
constinit std::atomic<size_t> shared_mutexes_handed_out = 0;
constinit std::atomic<uint32_t> generation = 1;

void lock_all() {
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork(lock_all, unlock_all, [] {
    ++generation;
    unlock_all();
  });
}

}  // namespace

uint32_t fork_generation() { return generation.load(std::memory_order_relaxed); }

std::mutex& global_mutex(Lock which) {
  return mutexes[kSharedMutexes + static_cast<size_t>(which)];
}

std::mutex& next_shared_mutex() { return mutexes[shared_mutexes_handed_out++ % kSharedMutexes]; }

}  // namespace lamina::internal
