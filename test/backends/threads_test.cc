#include "lamina/backends/cpu/threads/threads.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <thread>

#include "lamina/backends/cpu/threads/processors.h"
#include "lamina/test/support/support.h"

namespace lamina::test {
namespace {

using internal::cpu::parallel_for;

class Threads : public testing::Test {
 protected:
  void SetUp() override { set_num_threads(4); }
  void TearDown() override { set_num_threads(before_); }

 private:
  int before_ = get_num_threads();
};

bool covers_once(int64_t count, int64_t grain) {
  std::vector<int> visits(count);
  std::atomic<bool> aligned = true;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    if (begin % grain != 0 || begin >= end) aligned = false;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return aligned && visits == std::vector<int>(count, 1);
}

// Returns only if two threads are inside at once.
void meet(const std::function<void()>& body) {
  std::atomic<int> arrived = 0;
  parallel_for(2, 1, [&](int64_t, int64_t) {
    ++arrived;
    while (arrived < 2) std::this_thread::yield();
    body();
  });
}

TEST_F(Threads, ChunksCoverTheRangeOnce) {
  for (const int threads : {1, 2, 3, 7}) {
    set_num_threads(threads);
    EXPECT_EQ(get_num_threads(), threads);
    for (const int64_t count : {0, 1, 2, 5, 64, 1000, 4099}) {
      for (const int64_t grain : {1, 3, 64, 5000}) EXPECT_TRUE(covers_once(count, grain));
    }
  }
}

TEST_F(Threads, SmallAndNestedWorkStaysOnItsThread) {
  const auto stays = [](int64_t count, int64_t grain) {
    const std::thread::id caller = std::this_thread::get_id();
    parallel_for(count, grain, [&](int64_t begin, int64_t end) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      EXPECT_EQ(end - begin, count);
    });
  };
  stays(100, 100);
  meet([&] { stays(100, 1); });
}

TEST_F(Threads, SleepingWorkersWake) {
  for (int i = 0; i < 5; ++i) {
    meet([] {});
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TEST_F(Threads, TheEarliestExceptionWins) {
  for (int repeat = 0; repeat < 200; ++repeat) {
    EXPECT_TRUE(throws(
        [] {
          parallel_for(1000, 1, [](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; ++i) {
              if (i >= 237) internal::fail("element ", i, ".");
            }
          });
        },
        "element 237."));
  }
  EXPECT_TRUE(covers_once(1000, 1));
}

TEST_F(Threads, ManyCallersShareThePool) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([] {
      for (int repeat = 0; repeat < 300; ++repeat) EXPECT_TRUE(covers_once(500, 7));
    });
  }
}

TEST_F(Threads, WorkersRoundAsTheirCallerDoes) {
  meet([] {});
  std::fesetround(FE_UPWARD);
  meet([] {
    volatile float one = 1;
    EXPECT_GT(one + 1e-20f, 1.0f);
  });
  std::fesetround(FE_TONEAREST);
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST_F(Threads, WorkersFlushSubnormalsAsTheirCallerDoes) {
  meet([] {});
  std::fenv_t usual;
  std::fegetenv(&usual);
  std::fenv_t flushing = usual;
#ifdef __x86_64__
  flushing.__mxcsr |= 1U << 15;
#else
  flushing.__fpcr |= 1U << 24;
#endif
  std::fesetenv(&flushing);
  meet([] {
    volatile float tiny = 1e-37f;
    EXPECT_EQ(tiny / 1024, 0);
  });
  std::fesetenv(&usual);
}
#endif

TEST_F(Threads, AForkedChildHasWorkersUntilItsStaticsAreGone) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer refuses to start a thread in the child of a threaded process";
#endif
  meet([] {});
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    std::atexit([] {
      meet([] {});
      _exit(42);
    });
    meet([] {});
    std::exit(0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 42);
}

TEST_F(Threads, RefusesACountThatMakesNoSense) {
  EXPECT_TRUE(throws([] { set_num_threads(0); }, "must be from 1 to 1024, but is 0"));
  EXPECT_EQ(get_num_threads(), 4);
}

TEST(Processors, TheTightestQuotaCounts) {
  const std::filesystem::path root = testing::TempDir() + "/cgroups";
  std::filesystem::remove_all(root);
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&] { return internal::cpu::cgroup_quota(root / "self", root); };
  EXPECT_EQ(quota(), std::nullopt);
  write("self", "3:cpuset:/other\n2:cpu,cpuacct:/old\n0::/a/b\n");
  write("a/b/cpu.max", "max 100000\n");
  write("cpu/old/cpu.cfs_quota_us", "-1\n");
  write("cpu/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("a/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3);
  write("cpu/old/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(quota(), 1);
}

#ifdef __linux__
TEST(Processors, TheAffinityMaskCounts) {
  cpu_set_t before, one;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(internal::cpu::usable_processors(), 1);
  sched_setaffinity(0, sizeof(before), &before);
}

int allowed_processors() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 0;
}

// In a new process. GNU's OpenMP binds the thread that loads it to one processor.
bool uses_all_beside_openmp(int visibility) {
  const int allowed = allowed_processors();
  const int usable = internal::cpu::usable_processors();
  setenv("OMP_PROC_BIND", "true", 1);
  if (dlopen("libgomp.so.1", RTLD_NOW | visibility) == nullptr) return false;
  if (allowed_processors() != 1 || get_num_threads() != usable) return false;
  set_num_threads(2);
  std::atomic<int> of_worker = 0;
  meet([&] {
    if (gettid() != getpid()) of_worker = allowed_processors();
  });
  return of_worker == allowed && allowed_processors() == 1;
}

TEST(ProcessorsDeathTest, OpenMpBindingTheMainThreadTakesNoneAway) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const int visibility : {RTLD_GLOBAL, RTLD_LOCAL})
    EXPECT_EXIT(_exit(uses_all_beside_openmp(visibility) ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(ProcessorsDeathTest, OpenMpGivesNoneThatTheProcessLacks) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    _exit(uses_all_beside_openmp(RTLD_GLOBAL) ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}
#endif

}  // namespace
}  // namespace lamina::test
