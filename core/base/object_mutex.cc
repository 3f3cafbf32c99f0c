#include "lamina/core/base/object_mutex.h"

#include <utility>

#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal {

void ObjectMutex::acquire(bool seizes) {
  const uint32_t own = fork_generation();
  for (uint32_t seen = 0; !holder_.compare_exchange_strong(seen, own);) {
    if (seen == own) {
      holder_.wait(std::exchange(seen, 0));
    } else if (seen != 0 && !seizes) {
      fail("this process was forked while another thread was using the same tensor's history or ",
           "sparse derivative.\n  Fork at a quiet moment, or give the child its own.");
    }
  }
}

void ObjectMutex::unlock() {
  holder_ = 0;
  holder_.notify_all();
}

}  // namespace lamina::internal
