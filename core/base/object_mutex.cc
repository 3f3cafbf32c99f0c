#include "lamina/core/base/object_mutex.h"

#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal {

void ObjectMutex::lock() {
  const uint32_t own = fork_generation();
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
