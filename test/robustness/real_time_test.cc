// A warm call through `into` never allocates, locks or calls the system, whatever its data.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <mutex>

#include "absl/base/config.h"
#include "test/support/support.h"

namespace {

struct Counts {
  int64_t allocations = 0;
  int64_t locks = 0;
  int64_t system_calls = 0;
  bool has_finished = false;
};

// It is null while nothing is counted.
volatile Counts* counts = nullptr;

void count(int64_t Counts::*which) {
  if (counts != nullptr) counts->*which = counts->*which + 1;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {
// A sanitizer has its own allocator, and Lamina then reuses no memory.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)
#define LAMINA_COUNTS_ALLOCATIONS
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return count(&Counts::allocations), __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return count(&Counts::allocations), __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  return (*memory = aligned_alloc(alignment, size)) != nullptr ? 0 : ENOMEM;
}
#endif

int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  return count(&Counts::locks), __real_pthread_mutex_lock(mutex);
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace lamina::test {
namespace {

using X = const Tensor&;

// From now on each system call raises SIGSYS and is not made, apart from the two that end a
// handler and the process.
bool trap_system_calls() {
  std::signal(SIGSYS, [](int /*signal*/) { count(&Counts::system_calls); });
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program = {std::size(rules), rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

// Runs both in a child process, and counts during the second.
std::string counted(const std::function<void()>& warm_up, const std::function<void()>& run) {
  void* const page =
      mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto* const shared = new (page) Counts;
  if (fork() == 0) {
    warm_up();
    if (!trap_system_calls()) _exit(1);
    counts = shared;
    run();
    shared->has_finished = true;
    _exit(0);
  }
  wait(nullptr);
  const Counts total = *shared;
  munmap(page, sizeof(Counts));
  return internal::text(total.allocations, " allocations, ", total.locks, " locks, ",
                        total.system_calls, " system calls",
                        total.has_finished ? "" : ", and a crash");
}

class RealTime : public testing::Test {
 protected:
#ifndef LAMINA_COUNTS_ALLOCATIONS
  void SetUp() override { GTEST_SKIP() << "Lamina reuses no memory under a sanitizer"; }
#endif

  // One call on ordinary values warms it up. Other code then drains the thread's pool.
  static void expect_real_time(const Function& f, const Shape& shape) {
    const auto fast = compile(f, {.fullgraph = true, .captures = Captures::kTrusted});
    const Tensor usual = wave(shape, 1) + 0.01;
    const Tensor out = f(usual).clone();
    Tensors inputs = {usual, -usual};
    for (const double odd : {double{NAN}, HUGE_VAL, -HUGE_VAL, 0.0, 1e300, 1e-320}) {
      inputs.push_back(full_like(usual, odd));
      inputs.push_back(where(usual > 0.5, odd, usual));
    }
    Tensors hoard;
    const auto warm_up = [&] {
      fast.into(out, usual);
      for (int i = 0; i < 20000; ++i) hoard.push_back(zeros({i % 1100}));
    };
    const auto run = [&] {
      for (int i = 0; i < 140; ++i) fast.into(out, inputs[i % inputs.size()]);
    };
    EXPECT_EQ(counted(warm_up, run), "0 allocations, 0 locks, 0 system calls") << shape;
  }
};

TEST_F(RealTime, IsMeasuredByCountersThatWork) {
  const auto run = [] {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    const std::vector<int> one = {getppid()};
  };
  EXPECT_EQ(counted([] {}, run), "1 allocations, 1 locks, 1 system calls");
}

TEST_F(RealTime, HoldsForDerivativesThatNeedTheirExactForm) {
  const auto f = [](X x) { return sin(x) * vector_norm(x) / (1 + cumsum(sqrt(abs(x)), 0)); };
  expect_real_time(jacfwd(f), {7});
  expect_real_time(vmap(hessian([=](X x) { return sum(f(x)); })), {50, 4});
}

TEST_F(RealTime, HoldsForSolvers) {
  const auto f = [](X a) {
    const Tensor factor = std::get<0>(cholesky_ex(mm(a, a.t()) + eye(a.size(0), a.options())));
    return std::get<0>(solve_ex(a, cholesky_solve(a, factor))) * det(a);
  };
  for (const int64_t side : {3, 12, 18, 40, 100}) expect_real_time(f, {side, side});
  expect_real_time(grad([=](X a) { return sum(f(a)); }), {6, 6});
}

TEST_F(RealTime, HoldsForDecompositions) {
  const auto f = [](X a) {
    return std::get<1>(eigh(a + a.t())) + std::get<0>(svd(a)) + std::get<0>(qr(a)) + matrix_exp(a);
  };
  for (const int64_t side : {3, 12}) expect_real_time(f, {side, side});
}

TEST_F(RealTime, HoldsForLoopsAndForABranchThatIsFirstTakenLate) {
  const auto f = [](X x) {
    const auto step = [](X state, X row) {
      const Tensor next = cond(
          state[0] > 1e6, [&] { return mv(outer(row, row), std::get<0>(sort(state))); },
          [&] { return 0.5 * state + sin(row); });
      return std::tuple(next, sum(next));
    };
    const Tensor last = std::get<0>(scan(step, x[0], x));
    return sum(while_loop([](X y) { return sum(y * y) > 1; }, [](X y) { return y / 3; }, last,
                          {.max_steps = 50}));
  };
  expect_real_time(f, {9, 300});
  expect_real_time(grad(f), {9, 300});
}

TEST_F(RealTime, HoldsForWorkThatWouldUseThreadsAndForDraws) {
  expect_real_time(
      [](X x) {
        return sum(tanh(mm(x, x.t())) + randn({300, 300}, x.options()), 0);
      },
      {300, 200});
}

}  // namespace
}  // namespace lamina::test
