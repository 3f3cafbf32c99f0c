// Work that is done when it is first needed, by whichever thread needs it first.
#pragma once

#include <atomic>
#include <cstdint>

#include "lamina/core/base/fork.h"

namespace lamina::internal {

// Replaces std::call_once, which hangs after an exception under ThreadSanitizer and some libcs.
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
  static constexpr uint32_t kUndone = 0;
  static constexpr uint32_t kDone = UINT32_MAX;

  bool claim() {
    for (uint32_t seen = state_; seen != kDone; seen = state_) {
      const uint32_t own = fork_generation();
      if (seen == own) {
        state_.wait(seen);
      } else if (state_.compare_exchange_weak(seen, own)) {
        return true;
      }
    }
    return false;
  }

  void finish(uint32_t state) {
    state_ = state;
    state_.notify_all();
  }

  // While the work runs, this holds the fork generation, so that the child of a fork does not wait
  // for a thread that exists only in its parent.
  std::atomic<uint32_t> state_ = kUndone;
};

}  // namespace lamina::internal
