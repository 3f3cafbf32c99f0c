#include "lamina/backends/cpu/threads/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "lamina/backends/cpu/threads/processors.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/memory.h"
#include "lamina/core/base/scope.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lamina::internal::cpu {
namespace {

using Body = absl::FunctionRef<void(int64_t, int64_t)>;

constexpr int kMaxThreads = 1024;
// More chunks than threads, so that the others can take over from one that is late or slow.
constexpr int64_t kChunksPerThread = 4;
// Long enough to bridge the small ops between two large ones.
constexpr std::chrono::microseconds kSpin(200);

// Rounding and the flushing of subnormals, in which a worker must follow its caller.
#ifdef __x86_64__
unsigned arithmetic_mode() { return _mm_getcsr(); }
void set_arithmetic_mode(unsigned mode) { _mm_setcsr(mode); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
unsigned arithmetic_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<unsigned>(mode);
}
void set_arithmetic_mode(unsigned mode) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode})); }
void relax() { asm volatile("yield"); }
#else
unsigned arithmetic_mode() { return std::fegetround(); }
void set_arithmetic_mode(unsigned mode) { std::fesetround(static_cast<int>(mode)); }
void relax() {}
#endif

// Where one thread waits for a condition on sequentially consistent atomics.
class Waiter {
 public:
  template <class Condition>
  void wait(Condition holds) {
    if (holds()) return;
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    do {
      for (int i = 0; i < 128; ++i) {
        if (holds()) return;
        relax();
      }
      std::this_thread::yield();  // The thread that is awaited may need this very processor.
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    asleep_ = true;
    woken_.wait(lock, holds);
    asleep_ = false;
  }

  // Call it after making the condition hold.
  void wake() {
    if (!asleep_) return;
    { const std::lock_guard lock(mutex_); }
    woken_.notify_one();
  }

 private:
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
};

struct Job {
  Body body;
  int64_t count;
  int64_t chunk_size;
  int64_t chunks;
  int threads;
  unsigned mode = arithmetic_mode();
  const Scope* scope = innermost_scope;  // An error's message lists the caller's transforms.

  std::atomic<int64_t> failed_chunk = chunks;
  std::mutex error_mutex;
  std::exception_ptr error;

  void run(int64_t chunk) noexcept {
    if (chunk > failed_chunk.load(std::memory_order_relaxed)) return;
    const int64_t begin = chunk * chunk_size;
    try {
      body(begin, begin + std::min(chunk_size, count - begin));
    } catch (...) {
      const std::lock_guard lock(error_mutex);
      if (chunk > failed_chunk) return;
      failed_chunk = chunk;
      error = std::current_exception();
    }
  }
};

// Slot 0 is the caller's, and each other slot has a worker thread. A pool is never destroyed.
class Pool {
 public:
  Pool() { slots_[0] = std::make_unique<WorkerSlot>(); }

  const uint32_t generation = fork_generation();

  bool try_acquire() { return !busy_.exchange(true, std::memory_order_acquire); }
  void release() { busy_.store(false, std::memory_order_release); }

  // Starts workers, and returns how many threads there are, which the system may keep below `want`.
  int grow(int want) noexcept {
    if (want <= size_) return want;
    // Signals are for the program's own threads, and a new thread inherits this mask.
    sigset_t all, previous;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    try {
      for (; size_ < want; ++size_) {
        slots_[size_] = std::make_unique<WorkerSlot>();
        std::thread([this, slot = size_] { serve(slot); }).detach();
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return size_;
  }

  void run(Job& job) noexcept {
    job_ = &job;
    for (int i = 0; i < job.threads; ++i) {
      slots_[i]->next.store(first_chunk(job, i), std::memory_order_relaxed);
    }
    for (int i = 1; i < job.threads; ++i) {
      slots_[i]->state = State::kInvited;
      ++slots_[i]->invitations;
      slots_[i]->waiter.wake();
    }
    work(job, 0);
    // A worker that has not turned up yet is not waited for.
    for (int i = 1; i < job.threads; ++i) {
      std::atomic<State>& state = slots_[i]->state;
      State invited = State::kInvited;
      if (state.compare_exchange_strong(invited, State::kIdle)) continue;
      slots_[0]->waiter.wait([&] { return state == State::kIdle; });
    }
  }

 private:
  enum class State : uint8_t { kIdle, kInvited, kWorking };

  struct alignas(64) WorkerSlot {
    std::atomic<State> state = State::kIdle;
    std::atomic<uint64_t> invitations = 0;
    std::atomic<int64_t> next = 0;  // The first chunk of this slot's share that nobody has taken.
    Waiter waiter;
  };

  static int64_t first_chunk(const Job& job, int slot) { return job.chunks * slot / job.threads; }

  // A thread runs its own chunks before stealing, so from op to op its data stays in its cache.
  void work(Job& job, int slot) {
    for (int i = 0; i < job.threads; ++i) {
      const int owner = (slot + i) % job.threads;
      std::atomic<int64_t>& next = slots_[owner]->next;
      const int64_t end = first_chunk(job, owner + 1);
      while (next.load(std::memory_order_relaxed) < end) {
        const int64_t chunk = next.fetch_add(1, std::memory_order_relaxed);
        if (chunk < end) job.run(chunk);
      }
    }
  }

  [[noreturn]] void serve(int index) {
    adopt_process_affinity();
    WorkerSlot& slot = *slots_[index];
    uint64_t seen = 0;
    while (true) {
      // Even a withdrawn invitation ends the sleep, so the worker is in time for the next one.
      slot.waiter.wait([&] { return slot.invitations != seen; });
      seen = slot.invitations;
      State invited = State::kInvited;
      if (!slot.state.compare_exchange_strong(invited, State::kWorking)) continue;
      set_arithmetic_mode(job_->mode);
      innermost_scope = job_->scope;
      work(*job_, index);
      innermost_scope = nullptr;
      slot.state = State::kIdle;
      slots_[0]->waiter.wake();
    }
  }

  std::atomic<bool> busy_ = false;
  int size_ = 1;
  Job* job_ = nullptr;
  std::unique_ptr<WorkerSlot> slots_[kMaxThreads];
};

constinit std::atomic<int> thread_limit = 0;  // 0 until it is set or first needed.
constinit std::atomic<Pool*> current_pool = nullptr;

// The child of a fork has none of its parent's workers, so it starts a pool of its own.
Pool& pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing != nullptr && existing->generation == fork_generation()) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

int64_t ceil_div(int64_t count, int64_t size) { return (count - 1) / size + 1; }

}  // namespace

int thread_count() {
  int limit = thread_limit.load(std::memory_order_relaxed);
  if (limit != 0) return limit;
  const int usable = std::min(usable_processors(), kMaxThreads);
  return thread_limit.compare_exchange_strong(limit, usable) ? usable : limit;
}

void parallel_for(int64_t count, int64_t grain, Body body) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  const int limit = count <= grain || RealTimeScope::is_open() ? 1 : thread_count();
  if (limit == 1) return body(0, count);
  Pool& workers = pool();
  if (!workers.try_acquire()) return body(0, count);

  const int64_t grains = ceil_div(count, grain);
  const int threads = workers.grow(static_cast<int>(std::min<int64_t>(limit, grains)));
  const int64_t chunk_size = ceil_div(grains, threads * kChunksPerThread) * grain;
  const int64_t chunks = ceil_div(count, chunk_size);
  Job job{body, count, chunk_size, chunks, static_cast<int>(std::min<int64_t>(threads, chunks))};
  workers.run(job);
  workers.release();
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace lamina::internal::cpu

namespace lamina {

void set_num_threads(int count) {
  using internal::cpu::kMaxThreads;
  if (count < 1 || count > kMaxThreads) {
    internal::fail("set_num_threads: the count must be from 1 to ", kMaxThreads, ", but is ",
                   count);
  }
  internal::cpu::thread_limit = count;
}

int get_num_threads() { return internal::cpu::thread_count(); }

}  // namespace lamina
