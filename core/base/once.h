// Work that is done when it is first needed, by whichever thread needs it first.
#pragma once

#include <unistd.h>

#include <atomic>

namespace lamina::internal {

// As std::call_once, which after an exception hangs under ThreadSanitizer and on some C libraries.
class Once {
 public:
  // Returns when `work` has been done. If it throws, the next caller tries again.
  template <class Work>
  void run(Work work) {
    if (!claim()) return;
    try {
      work();
    } catch (...) {
      finish(kUndone);
      throw;
    }
    finish(kDone);
  }

 private:
  static constexpr pid_t kUndone = 0;
  static constexpr pid_t kDone = -1;

  bool claim() {
    for (pid_t seen = state_; seen != kDone; seen = state_) {
      const pid_t own = getpid();
      if (seen == own) {
        state_.wait(seen);
      } else if (state_.compare_exchange_weak(seen, own)) {
        return true;
      }
    }
    return false;
  }

  void finish(pid_t state) {
    state_ = state;
    state_.notify_all();
  }

  // During the work it is the process's id, so that the child of a fork does not wait for a thread
  // that it lacks.
  std::atomic<pid_t> state_ = kUndone;
};

}  // namespace lamina::internal
