// Fork safety. The child of a fork() has only the calling thread, so a lock that another thread
// held stays locked there, and work that another thread had begun is never finished.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace lamina::internal {

// 1 in the first process, and one more in the child of each fork. State that belongs to one process
// records the generation that made it.
uint32_t fork_generation();

// Notes that this process has started something that does not work in a fork, such as CUDA or MPI.
class ProcessBound {
 public:
  void claim() {
    uint32_t none = 0;
    owner_.compare_exchange_strong(none, fork_generation());
  }
  // Whether an ancestor of this process made the claim.
  bool is_inherited() const {
    const uint32_t owner = owner_.load(std::memory_order_relaxed);
    return owner != 0 && owner != fork_generation();
  }

 private:
  std::atomic<uint32_t> owner_ = 0;
};

// The process-wide locks, all of which a fork waits for. A thread that holds one may take only
// those that come later in this list.
enum class Lock : uint8_t {
  kLlvm,
  kStoredMessages,
  kSymbols,
  kSharedCopies,
  kSnapshots,
  kLoading,
  kFourierTables,
  kBuffers,
  kCount,
};
std::mutex& global_mutex(Lock which);

// One of a few striped mutexes, which any number of objects share so that a fork can wait for all
// of them. They are locked before those of `Lock`, and a thread may hold only one at a time.
std::mutex& next_shared_mutex();

// The result of the lambda `make`, which is called on first use. It is never destroyed, so it also
// serves during static destruction.
//
// Use this in place of a function-local static, whose guard stays locked in the child of a fork
// that happens while another thread initialises it. Here no thread waits: threads that race each
// call `make`, and all take the first result.
template <class Make>
auto& lasting(Make make) {
  using Object = decltype(make());
  static constinit std::atomic<Object*> kept = nullptr;
  Object* first = kept.load(std::memory_order_acquire);
  if (first != nullptr) return *first;
  std::unique_ptr<Object> own(new Object(make()));  // NOLINT(modernize-make-unique): it would move.
  return kept.compare_exchange_strong(first, own.get()) ? *own.release() : *first;
}

}  // namespace lamina::internal
