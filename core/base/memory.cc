#include "lamina/core/base/memory.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <utility>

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
constexpr size_t kSpareBlocks = 8;
constexpr size_t kSpareBytes = size_t{256} << 10;

struct FreeBlock {
  FreeBlock* next;
};

void push(FreeBlock*& list, void* memory) { list = new (memory) FreeBlock{list}; }

void* pop(FreeBlock*& list) {
  FreeBlock* block = list;
  list = block->next;
  return block;
}

// Buffers above the pool's sizes, in eight classes per power of two. It has no destructor, since
// tensors may be freed during static destruction.
class BufferCache {
 public:
  static size_t rounded(size_t bytes) {
    const size_t step = std::bit_floor(bytes) / 8;
    return (bytes + step - 1) & ~(step - 1);
  }

  void* take(size_t size) {
    if (list(size) == nullptr) return nullptr;
    held_ -= size;
    return pop(list(size));
  }

  void give(void* memory, size_t size) {
    if (!reuse || size > kCachedBytes) return std::free(memory);
    // Flushing a full cache drops the sizes that the program no longer asks for.
    if (held_ + size > kCachedBytes) clear();
    held_ += size;
    push(list(size), memory);
  }

  void clear() {
    for (FreeBlock*& blocks : lists_) {
      while (blocks != nullptr) std::free(pop(blocks));
    }
    held_ = 0;
  }

 private:
  FreeBlock*& list(size_t size) {
    const size_t power = std::bit_width(size) - 1;
    return lists_[power * 8 + ((size >> (power - 3)) & 7)];
  }

  FreeBlock* lists_[64 * 8] = {};
  size_t held_ = 0;
};

// Lock::kBuffers guards it.
constinit BufferCache shared_buffers;

void clear_shared_buffers() {
  const std::lock_guard lock(global_mutex(Lock::kBuffers));
  shared_buffers.clear();
}

// Trivially destructible, so that the fast paths reach it without a guard.
struct Pool {
  FreeBlock* lists[kLargestPooledBlock / kAlignment + 1];
  int64_t room;
  bool opened;
};
constinit thread_local Pool pool{};

// The memory of a RealTimeScope. Its pool and the thread's change places while the scope is open.
struct Reserve {
  Pool pool;
  BufferCache buffers;
  // Each can become a buffer of any smaller size.
  std::array<void*, kSpareBlocks> spares = {};
  // Whether the open scope has had to ask the system for memory.
  bool is_cold = true;
};
constinit thread_local Reserve* reserve = nullptr;
constinit thread_local bool is_real_time = false;

void drain(Pool& own) {
  own.room = 0;
  for (FreeBlock*& blocks : own.lists) {
    while (blocks != nullptr) std::free(pop(blocks));
  }
}

// Enables this thread's pool, and drains and disables it when the thread ends.
struct PoolOwner {
  PoolOwner() { pool.room = reuse ? kPoolBytesPerThread : 0; }
  ~PoolOwner() { drain(pool); }
};

struct ReserveOwner {
  ReserveOwner() { reserve = new Reserve{{{}, reuse ? kPoolBytesPerThread : 0, true}}; }
  ~ReserveOwner() {
    drain(reserve->pool);
    reserve->buffers.clear();
    for (void* spare : reserve->spares) std::free(spare);
    delete std::exchange(reserve, nullptr);
  }
};

// Calls `use` with the cache of large buffers that serves this thread now.
template <class Use>
auto with_buffers(Use use) {
  if (is_real_time && reserve != nullptr) return use(reserve->buffers);
  const std::lock_guard lock(global_mutex(Lock::kBuffers));
  return use(shared_buffers);
}

size_t pool_class(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment; }

void* from_system(size_t size) {
  if (is_real_time && reserve != nullptr) reserve->is_cold = true;
  const size_t alignment = size >= kHugePage ? kHugePage : kAlignment;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) {
    clear_shared_buffers();
    if (reserve != nullptr) reserve->buffers.clear();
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
    void* memory = with_buffers([&](BufferCache& buffers) { return buffers.take(size); });
    if (memory == nullptr && is_real_time && reserve != nullptr && size <= kSpareBytes) {
      for (void*& spare : reserve->spares) {
        if (spare != nullptr) return std::exchange(spare, nullptr);
      }
    }
    return memory != nullptr ? memory : from_system(size);
  }
  if (!pool.opened) {
    pool.opened = true;
    thread_local const PoolOwner owner;
  }
  return from_system(pool_class(bytes) * kAlignment);
}

// A later call may take a branch that no call has taken yet, whose steps need a few more blocks.
void restock(Reserve& own) noexcept {
  for (void*& spare : own.spares) {
    if (spare == nullptr) spare = std::aligned_alloc(kAlignment, kSpareBytes);
  }
  for (size_t size_class = 1; size_class < std::size(own.pool.lists); ++size_class) {
    FreeBlock*& list = own.pool.lists[size_class];
    size_t count = 0;
    for (const FreeBlock* block = list; block != nullptr && count < kSpareBlocks;
         block = block->next)
      ++count;
    for (; count < kSpareBlocks; ++count) {
      if (void* block = std::aligned_alloc(kAlignment, size_class * kAlignment)) push(list, block);
    }
  }
}

[[gnu::noinline]] void free_slowly(void* memory, size_t bytes) {
  if (bytes <= kLargestPooledBlock) return std::free(memory);
  with_buffers([&](BufferCache& buffers) { buffers.give(memory, BufferCache::rounded(bytes)); });
}

}  // namespace

void stop_reusing_memory() {
  reuse = false;
  clear_shared_buffers();
}

RealTimeScope::RealTimeScope() : is_outermost_(!is_real_time) {
  if (!is_outermost_) return;
  thread_local const ReserveOwner owner;
  // There is no reserve once the thread's thread-locals have been destroyed.
  if (reserve != nullptr) std::swap(pool, reserve->pool);
  is_real_time = true;
}

RealTimeScope::~RealTimeScope() {
  if (!is_outermost_) return;
  is_real_time = false;
  if (reserve == nullptr) return;
  std::swap(pool, reserve->pool);
  if (std::exchange(reserve->is_cold, false) && reuse) restock(*reserve);
}

bool RealTimeScope::is_open() { return is_real_time; }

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
