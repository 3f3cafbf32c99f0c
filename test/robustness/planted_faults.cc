// Each sanitizer's config ends a program that has its kind of fault, and so can fail a test. The
// macros come from the configs, and not from the compiler, which would say nothing of a lost flag.
#include <climits>
#include <thread>

#include "test/support/support.h"

namespace lamina::test {
namespace {

class SanitizerDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

#ifdef LAMINA_ASAN
TEST_F(SanitizerDeathTest, SeesAKernelReadPastItsInput) {
  for (const int64_t size : {3, 10000}) {
    const Tensor x = ones({size});
    EXPECT_DEATH(sum(from_blob(x.data_ptr<float>(), {size + 1})), "heap-buffer-overflow");
  }
}

TEST_F(SanitizerDeathTest, SeesALeakedTensor) {
  const auto leak = [] {
    // No pointer outlives the thread's stack.
    std::thread([] { new Tensor(ones({3})); }).join();
    std::exit(0);
  };
  EXPECT_DEATH(leak(), "detected memory leaks");
}
#endif

#ifdef LAMINA_UBSAN
TEST_F(SanitizerDeathTest, SeesAnOverflow) {
  volatile int largest = INT_MAX;
  EXPECT_DEATH(largest = largest + 1, "signed integer overflow");
}
#endif

#ifdef LAMINA_TSAN
TEST_F(SanitizerDeathTest, SeesTwoKernelsWriteOneTensor) {
  const auto race = [] {
    std::vector<double> values(100);
    const auto write = [&] {
      const Tensor x = from_blob(values.data(), {100});
      for (int i = 0; i < 1000; ++i) x.add_(1);
    };
    const std::jthread other(write);
    write();
  };
  EXPECT_DEATH(race(), "data race");
}
#endif

}  // namespace
}  // namespace lamina::test
