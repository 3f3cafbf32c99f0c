// ObjectMutex: the lock of an object of which there are too many for a fork to wait for each.
#pragma once

#include <atomic>
#include <cstdint>

namespace lamina::internal {

class ObjectMutex {
 public:
  // Throws if it was held when this process was forked, since nobody is left to unlock it.
  void lock();
  void unlock();

 private:
  // Zero if it is free. Otherwise, the fork generation of its holder.
  std::atomic<uint32_t> holder_ = 0;
};

}  // namespace lamina::internal
