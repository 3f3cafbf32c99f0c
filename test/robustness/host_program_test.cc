// What a host program may do around Lamina: threads, forks, exits and sandboxes.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "lamina/autograd/history.h"
#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/object_mutex.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

Tensor energy(const Tensor& x) { return sum(x * sin(x)); }
Tensor slope(const Tensor& x) { return sin(x) + x * cos(x); }

// Touches every lock that the library has.
bool all_works(double seed) {
  const Tensor x = wave({2000}, seed);
  const Tensor leaf = x.clone().requires_grad_();
  energy(leaf).backward();
  const auto scaled = [&](const Tensor& y) { return grad(energy)(y) * x; };
  return close(leaf.grad(), slope(x)) &&
         close(compile(scaled, {.dynamic = Dynamic::kAlways})(x), slope(x) * x);
}

TEST(HostProgram, EightThreadsShareAFunctionThatRecompiles) {
  const Tensor weight = f64(2);
  const auto shared =
      compile([&](const Tensor& x, int64_t mode) { return weight * energy(x) + mode; },
              {.dynamic = Dynamic::kNever, .recompile_limit = 1000});
  using Slope = Tensor (*)(const Function&, const Tensor&);
  const Slope ways[] = {
      [](const Function& f, const Tensor& x) { return grad(f)(x); },
      [](const Function& f, const Tensor& x) { return jacfwd(f)(x); },
      [](const Function& f, const Tensor& x) { return jacrev(f)(x); },
      [](const Function& f, const Tensor& x) {
        return vmap(grad(f))(stack({2 * x, x}))[1];
      },
      [](const Function& f, const Tensor& x) { return compile(grad(f))(x); },
      [](const Function& f, const Tensor& x) { return make_fx(grad(f))(x)(x); },
      [](const Function& f, const Tensor& x) { return grad(functionalize(f))(x); },
      [](const Function& f, const Tensor& x) {
        const Tensor leaf = x.detach().requires_grad_();
        return autograd::grad(f(leaf), leaf);
      },
  };
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int t = 0; t < 8; ++t) {
    threads.emplace_back([&, t] {
      for (int call = 0; call < 24; ++call) {
        const int64_t mode = (call + t) % 3;
        const Tensor x = wave({2 + (call / 2 + t) % 4}, call + t);
        EXPECT_TRUE(close(shared(x, mode), 2 * energy(x) + mode));
        const Function f = [&](const Tensor& y) { return shared(y, mode); };
        EXPECT_TRUE(close(ways[t](f, x), 2 * slope(x))) << "thread " << t;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_GE(shared.stats().compilations, 12);
  EXPECT_EQ(shared.stats().fallbacks, 0);
}

// Returns the child's wait status.
int status_of_child(const Function& warm, const Tensor& x, double seed) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(all_works(seed) && close(warm(x), slope(x)) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(HostProgram, AForkWorksAfterUse) {
  const Function warm = compile(grad(energy));
  const Tensor x = wave({50}, 1);
  warm(x);
  ASSERT_TRUE(all_works(0));
  EXPECT_EQ(status_of_child(warm, x, 1), 0);
  EXPECT_TRUE(all_works(2));
}

TEST(HostProgram, AForkWorksWhileAnotherThreadIsBusy) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "A sanitizer's own malloc can stay locked in the child of such a fork";
#endif
  const Function warm = compile(grad(energy));
  const Tensor x = wave({50}, 1);
  warm(x);
  ASSERT_TRUE(all_works(0));
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    for (const Tensor large = wave({2000}, 2); !stop;) {
      grad(energy)(large);
      warm(x);
    }
  });
  for (int i = 0; i < 20; ++i) EXPECT_EQ(status_of_child(warm, x, i), 0);
  stop = true;
  busy.join();
}

// In a new process, where nothing has been loaded or made yet.
bool forks_work_during_first_use() {
  std::atomic<bool> done = false;
  std::thread first([&] {
    all_works(0);
    done = true;
  });
  std::vector<pid_t> children;
  do {
    if (children.emplace_back(fork()) == 0) {
      alarm(120);
      _exit(all_works(1) && rand({2}).numel() == 2 ? 0 : 1);
    }
    // The pauses grow, so that the forks fall in every stage of that work.
    usleep(children.size() * children.size() * 50);
  } while (!done && children.size() < 16);
  first.join();
  return std::all_of(children.begin(), children.end(), [](pid_t child) {
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
  });
}

TEST(HostProgramDeathTest, AForkWorksDuringAnotherThreadsFirstCompile) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "A sanitizer's own malloc can stay locked in the child of such a fork";
#endif
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(forks_work_during_first_use() ? 0 : 1), testing::ExitedWithCode(0), "");
}

int first_number(const std::function<int()>& make) {
  return internal::lasting([&] { return make(); });
}

TEST(HostProgram, AnObjectThatWasBeingMadeAtAForkIsMadeAgain) {
  int status = -1;
  const auto make_across_fork = [&] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);
      _exit(first_number([] { return 5; }));
    }
    waitpid(child, &status, 0);
    return 3;
  };
  EXPECT_EQ(first_number(make_across_fork), 3);
  EXPECT_EQ(WEXITSTATUS(status), 5);
  EXPECT_EQ(first_number([] { return 4; }), 3);
}

TEST(HostProgram, WorkThatAForkOrAnExceptionCutShortIsDoneAgain) {
  internal::Once once;
  EXPECT_THROW(once.run([] { throw Error("cut short"); }), Error);
  int status = -1;
  once.run([&] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);
      once.run([] { _exit(0); });
      _exit(1);
    }
    waitpid(child, &status, 0);
  });
  EXPECT_EQ(status, 0);
  once.run([] { ADD_FAILURE() << "it was done already"; });
}

TEST(HostProgram, AGradientThatWasBeingAddedToAtAForkIsAnErrorThere) {
  const Tensor leaf = f64({1, 2}).requires_grad_();
  energy(leaf).backward();
  const std::lock_guard adding(internal::as_dense(leaf)->history->gradient->mutex);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(throws([&] { energy(leaf).backward(); }, "was forked while") && all_works(1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// Compiles and runs functions on ordinary values. The check that it gives calls them on values that
// need their kernels' exact forms, which nothing has compiled yet.
std::function<bool()> prepare_hard_values() {
  const auto plain = [](const Tensor& x) { return sin(x) * 2; };
  const auto masked =
      grad([](const Tensor& x) { return sum(where(x > 0, sqrt(x) * log(x), 0.0)); });
  const auto drawn = [](const Tensor& x) { return sin(x) + rand_like(x); };
  const auto looped = [](const Tensor& x) {
    const auto step = [](const Tensor& h, const Tensor& row) {
      return std::tuple(h + sin(row), sin(row) * h);
    };
    return std::get<1>(scan(step, ones({200}, x.options()), x.view({2, 200}))).flatten();
  };
  std::vector<std::pair<Function, Compiled<Function>>> pairs;
  const Tensor easy = wave({400}, 1) + 2;
  for (const Function& f : std::initializer_list<Function>{plain, masked, drawn, looped}) {
    const auto& compiled = pairs.emplace_back(f, compile(f, {.fullgraph = true})).second;
    compiled(easy);
  }
  return [pairs, easy] {
    const Tensor hard = easy.clone();
    hard.slice(0, 0, 3).copy_(f64({1e15, -1, NAN}));
    return std::all_of(pairs.begin(), pairs.end(), [&](const auto& pair) {
      manual_seed(1);
      const Tensor expected = stack({pair.first(hard), pair.first(hard)});
      manual_seed(1);
      Tensor kept = zeros_like(hard);
      pair.second.into(kept, hard);
      return close(stack({kept, pair.second(hard)}), expected);
    });
  };
}

TEST(HostProgram, HardValuesCompileAnExactFormWhereTheyCan) {
  const std::function<bool()> hard_values_work = prepare_hard_values();
  const int64_t modules = internal::ir::MachineCode::live_count();
  EXPECT_TRUE(hard_values_work());
  EXPECT_EQ(internal::ir::MachineCode::live_count(), modules + 4);
}

// It is made before Lamina is first used, and so destroyed after all that Lamina has made.
struct LastWords {
  ~LastWords() {
    if (held.defined())
      _exit(close(kept(held), slope(held)) && hard_values_work() && all_works(1) ? 7 : 1);
  }
  Tensor held;
  Function kept;
  std::function<bool()> hard_values_work;
} last_words;

TEST(HostProgramDeathTest, WorksDuringStaticDestruction) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    last_words.held = wave({5000}, 1);
    last_words.kept = compile(grad(energy));
    last_words.kept(last_words.held);
    last_words.hard_values_work = prepare_hard_values();
    std::exit(all_works(0) ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(7), "");
}

TEST(HostProgram, WorksWhileAThreadEnds) {
  struct Parting {
    ~Parting() {
      *works = all_works(1) && close(matmul(ones({64, 64}), ones({64, 64})), full({64, 64}, 64.0));
    }
    bool* works;
  };
  bool works = false;
  std::thread([&] {
    thread_local const Parting parting{&works};
    matmul(ones({64, 64}), ones({64, 64}));
    all_works(0);
  }).join();
  EXPECT_TRUE(works);
}

// As systemd's MemoryDenyWriteExecute does.
bool forbid_executable_memory() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program = {std::size(rules), rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(HostProgramDeathTest, ForbiddingExecutableMemoryCostsOnlySpeed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(forbid_executable_memory() && all_works(0) && all_works(1) ? 0 : 1),
              testing::ExitedWithCode(0), "^[^\n]*forbids executable memory[^\n]*\n$");
}

TEST(HostProgramDeathTest, TheFirstNanOrHugeAngleNeedsNoExecutableMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const std::function<bool()> hard_values_work = prepare_hard_values();
    _exit(forbid_executable_memory() && hard_values_work() ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^[^\n]*forbids executable memory[^\n]*\n$");
}

TEST(HostProgramDeathTest, APlanThatLosesItWhileItIsMadeRunsUnfused) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // LAMINA_LOG prints a plan's IR just before LLVM gets it.
  struct Trap : std::streambuf {
    std::streamsize xsputn(const char* /*text*/, std::streamsize count) override {
      sprung = forbid_executable_memory();
      return count;
    }
    bool sprung = false;
  };
  const auto run = [] {
    Trap trap;
    std::cerr.rdbuf(&trap);
    setenv("LAMINA_LOG", "code", 1);
    _exit(all_works(0) && trap.sprung ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST(HostProgramDeathTest, ForbiddingItLaterCostsOnlySpeedToo) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(all_works(0) && forbid_executable_memory() && all_works(1) ? 0 : 1),
              testing::ExitedWithCode(0), "^[^\n]*forbids executable memory[^\n]*\n$");
}

}  // namespace
}  // namespace lamina::test
