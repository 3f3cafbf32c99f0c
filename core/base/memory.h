// Host memory. Small blocks come from a per-thread pool, with no lock and no atomic. Large buffers
// are kept for reuse, since the system clears every page that it hands out.
//
// Any thread may free what another allocated. Everything is aligned to 64 bytes.
#pragma once

#include <cstddef>

namespace lamina::internal {

inline constexpr size_t kAlignment = 64;
inline constexpr size_t kLargestPooledBlock = 4096;

// Throws Error when the system has no more to give. `bytes` must be positive.
void* allocate_host(size_t bytes);

// `bytes` is what was asked of allocate_host.
void free_host(void* memory, size_t bytes) noexcept;

// From now on, threads that have not yet allocated get each block from the system and give it back,
// so that a test sees every allocation.
void stop_reusing_memory();

// While one is alive, its thread takes blocks of every size from a reserve of its own, which no
// code outside such a scope can drain, and runs all its work itself. A call that is repeated in
// such a scope thus takes no lock and needs nothing from the system.
class RealTimeScope {
 public:
  RealTimeScope();
  RealTimeScope(const RealTimeScope&) = delete;
  RealTimeScope& operator=(const RealTimeScope&) = delete;
  ~RealTimeScope();

  static bool is_open();

 private:
  bool is_outermost_;
};

// An allocator for short-lived containers, backed by the thread's pool.
template <class T>
struct PoolAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(PoolAllocator<Other> /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_host(bytes(count))); }
  void deallocate(T* memory, size_t count) { free_host(memory, bytes(count)); }
  friend bool operator==(PoolAllocator, PoolAllocator) { return true; }

 private:
  static size_t bytes(size_t count) { return count == 0 ? 1 : count * sizeof(T[1]); }
};

// A base for small objects that are made and dropped on every op.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form below is the matching one.
  static void* operator new(size_t bytes) { return allocate_host(bytes); }
  static void operator delete(void* memory, size_t bytes) { free_host(memory, bytes); }
};

}  // namespace lamina::internal
