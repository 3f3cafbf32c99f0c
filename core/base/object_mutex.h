// Locks for objects that are too numerous for a fork to wait on each.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace lamina::internal {

class ObjectMutex {
 public:
  // Throws if the mutex was held when this process was forked, since no thread can unlock it.
  void lock() { acquire(/*seizes=*/false); }
  // Takes such an abandoned mutex over instead.
  void seize() { acquire(/*seizes=*/true); }
  void unlock();

 private:
  void acquire(bool seizes);

  // Zero if it is free. Otherwise, the fork generation of its holder.
  std::atomic<uint32_t> holder_ = 0;
};

// Replaces std::call_once, which hangs after an exception under ThreadSanitizer and some libcs.
class Once {
 public:
  // Returns when `work` has been done. If it throws, or a fork interrupts it, the next caller tries
  // again.
  void run(const auto& work) {
    if (done_) return;
    mutex_.seize();
    const std::lock_guard lock(mutex_, std::adopt_lock);
    if (!done_) work();
    done_ = true;
  }

 private:
  ObjectMutex mutex_;
  std::atomic<bool> done_ = false;
};

}  // namespace lamina::internal
