// ObjectMutex: a per-object lock, for objects too numerous for a fork to wait on each.
#pragma once

#include <atomic>
#include <cstdint>

namespace lamina::internal {

class ObjectMutex {
 public:
  // Throws if the mutex was held when this process was forked, since no thread can unlock it.
  void lock();
  void unlock();

 private:
  // Zero if it is free. Otherwise, the fork generation of its holder.
  std::atomic<uint32_t> holder_ = 0;
};

}  // namespace lamina::internal
