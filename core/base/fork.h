// What fork() does not leave half done: locks, objects that are made on first use, and dlopen.
#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace lamina::internal {

// Makes each fork wait for the lock, so that the child does not find it held by a thread that it
// lacks. The last to be registered is taken first. So each registers in a constructor whose
// priority is above those of the locks that are taken inside it. The allocator's is 101.
template <auto& kMutex>
void hold_across_fork() {
  const auto unlock = [] { kMutex.unlock(); };
  pthread_atfork([] { kMutex.lock(); }, unlock, unlock);
}

// The result of the lambda `make`, which is called on first use. It is never destroyed, so it also
// serves during static destruction.
//
// Use it in place of a function-local static, whose lock stays held for ever in the child of a fork
// that comes while another thread initialises it. Here nobody waits: threads that arrive together
// each call `make`, and all take the first result.
template <class Make>
auto& lasting(Make make) {
  using Object = decltype(make());
  static constinit std::atomic<Object*> kept = nullptr;
  Object* first = kept.load(std::memory_order_acquire);
  if (first != nullptr) return *first;
  std::unique_ptr<Object> own(new Object(make()));  // NOLINT(modernize-make-unique): it would move.
  return kept.compare_exchange_strong(first, own.get()) ? *own.release() : *first;
}

// As dlopen. A fork waits for it, since the child could not finish loading the library.
void* open_library(const char* file, int flags);

}  // namespace lamina::internal
