// Locks that survive fork().
#pragma once

#include <pthread.h>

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

}  // namespace lamina::internal
