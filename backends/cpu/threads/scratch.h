// Working memory for one kernel call on one thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::internal::cpu {

// Aligned to 64 bytes and not initialised. Buffers are given back in the reverse order of taking.
//
// Buffers come from a per-thread stack, so they are warm in the thread's cache. The stack is one
// huge page where the system has those, so that a block cannot evict itself from a physically
// indexed cache. What does not fit comes from allocate_host.
std::byte* take_scratch(size_t bytes);
void give_scratch(std::byte* memory, size_t bytes) noexcept;
// Gives the thread its stack now, and not when a kernel first needs much of it.
void open_scratch();

template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(count * sizeof(T)), data_(take_scratch(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { give_scratch(data_, bytes_); }

  T* data() const { return reinterpret_cast<T*>(data_); }

 private:
  size_t bytes_;
  std::byte* data_;
};

}  // namespace lamina::internal::cpu
