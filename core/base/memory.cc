#include "lamina/core/base/memory.h"

#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "absl/base/config.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal {
namespace {

// Under a sanitizer every block goes back to the system, where a use after free can be seen.
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
constinit std::atomic<bool> reuse = false;
#else
constinit std::atomic<bool> reuse = true;
#endif

constexpr int64_t kPoolBytesPerThread = int64_t{64} << 20;
constexpr size_t kCachedBytes = size_t{1} << 30;
constexpr size_t kLargestRequest = size_t{1} << 56;
constexpr size_t kHugePage = size_t{2} << 20;

struct FreeBlock {
  FreeBlock* next;
};

void push(FreeBlock*& list, void* memory) { list = new (memory) FreeBlock{list}; }

void* pop(FreeBlock*& list) {
  FreeBlock* block = list;
  list = block->next;
  return block;
}

// Buffers above the pool's sizes, in eight classes per power of two, shared by all threads.
class BufferCache {
 public:
  static size_t rounded(size_t bytes) {
    const size_t step = std::bit_floor(bytes) / 8;
    return (bytes + step - 1) & ~(step - 1);
  }

  void* take(size_t size) {
    const std::lock_guard lock(global_mutex(Lock::kBuffers));
    if (list(size) == nullptr) return nullptr;
    held_ -= size;
    return pop(list(size));
  }

  void give(void* memory, size_t size) {
    if (!reuse || size > kCachedBytes) return std::free(memory);
    const std::lock_guard lock(global_mutex(Lock::kBuffers));
    // Flushing a full cache drops the sizes that the program no longer asks for.
    if (held_ + size > kCachedBytes) clear_locked();
    held_ += size;
    push(list(size), memory);
  }

  void clear() {
    const std::lock_guard lock(global_mutex(Lock::kBuffers));
    clear_locked();
  }

 private:
  FreeBlock*& list(size_t size) {
    const size_t power = std::bit_width(size) - 1;
    return lists_[power * 8 + ((size >> (power - 3)) & 7)];
  }

  void clear_locked() {
    for (FreeBlock*& blocks : lists_) {
      while (blocks != nullptr) std::free(pop(blocks));
    }
    held_ = 0;
  }

  FreeBlock* lists_[64 * 8] = {};
  size_t held_ = 0;
};

// It has no destructor, since tensors may be freed during static destruction.
constinit BufferCache buffers;

// Trivially destructible, so that the fast paths reach it without a guard.
struct Pool {
  FreeBlock* lists[kLargestPooledBlock / kAlignment + 1];
  int64_t room;
  bool opened;
};
constinit thread_local Pool pool{};

// Enables this thread's pool, and drains and disables it when the thread ends.
struct PoolOwner {
  PoolOwner() { pool.room = reuse ? kPoolBytesPerThread : 0; }
  ~PoolOwner() {
    pool.room = 0;
    for (FreeBlock*& blocks : pool.lists) {
      while (blocks != nullptr) std::free(pop(blocks));
    }
  }
};

size_t pool_class(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment; }

void* from_system(size_t size) {
  const size_t alignment = size >= kHugePage ? kHugePage : kAlignment;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) {
    buffers.clear();
    if (posix_memalign(&memory, alignment, size) != 0) {
      fail("out of memory: cannot allocate ", size, " bytes");
    }
  }
#ifdef MADV_HUGEPAGE
  if (size >= kHugePage) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return memory;
}

[[gnu::noinline]] void* allocate_slowly(size_t bytes) {
  if (bytes > kLargestRequest) fail("out of memory: cannot allocate ", bytes, " bytes");
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  return from_system(bytes);  // Rounding up would hide a short overrun.
#endif
  if (bytes > kLargestPooledBlock) {
    const size_t size = BufferCache::rounded(bytes);
    void* memory = buffers.take(size);
    return memory != nullptr ? memory : from_system(size);
  }
  if (!pool.opened) {
    pool.opened = true;
    thread_local const PoolOwner owner;
  }
  return from_system(pool_class(bytes) * kAlignment);
}

[[gnu::noinline]] void free_slowly(void* memory, size_t bytes) {
  if (bytes <= kLargestPooledBlock) return std::free(memory);
  buffers.give(memory, BufferCache::rounded(bytes));
}

}  // namespace

void stop_reusing_memory() {
  reuse = false;
  buffers.clear();
}

void* allocate_host(size_t bytes) {
  if (bytes > kLargestPooledBlock) return allocate_slowly(bytes);
  const size_t size_class = pool_class(bytes);
  if (pool.lists[size_class] == nullptr) return allocate_slowly(bytes);
  pool.room += static_cast<int64_t>(size_class * kAlignment);
  return pop(pool.lists[size_class]);
}

void free_host(void* memory, size_t bytes) noexcept {
  if (bytes > kLargestPooledBlock || pool.room <= 0) return free_slowly(memory, bytes);
  const size_t size_class = pool_class(bytes);
  pool.room -= static_cast<int64_t>(size_class * kAlignment);
  push(pool.lists[size_class], memory);
}

}  // namespace lamina::internal
