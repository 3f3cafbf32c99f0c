#include "lamina/core/base/object_mutex.h"

#include <pthread.h>

#include "lamina/core/base/error.h"

namespace lamina::internal {
namespace {

constinit std::atomic<uint32_t> generation = 1;

[[gnu::constructor(101)]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++generation; });
}

}  // namespace

void ObjectMutex::lock() {
  const uint32_t own = generation.load(std::memory_order_relaxed);
  for (uint32_t seen = 0; !holder_.compare_exchange_strong(seen, own); seen = 0) {
    if (seen != own) {
      fail("this process was forked while another thread was using the same tensor's history or ",
           "sparse derivative.\n  Fork at a quiet moment, or give the child its own.");
    }
    holder_.wait(seen);
  }
}

void ObjectMutex::unlock() {
  holder_ = 0;
  holder_.notify_all();
}

}  // namespace lamina::internal
