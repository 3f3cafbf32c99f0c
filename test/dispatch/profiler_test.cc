#include <map>
#include <thread>

#include "lamina/dispatch/profile.h"
#include "lamina/test/support/support.h"

namespace lamina::test {
namespace {

using Calls = std::map<std::string, int64_t>;

Calls calls(const Profiler& profiler) {
  Calls calls;
  for (const Profiler::Entry& entry : profiler.entries()) calls[entry.name] = entry.calls;
  return calls;
}

TEST(Profiler, CountsTheKernelsOfItsScopeAndThread) {
  Tensor x = wave({4, 4}, 1);
  Profiler profiler;
  x += matmul(sin(x), sin(x).transpose(0, 1));
  std::thread([&] { std::ignore = cos(x); }).join();
  profiler.stop();
  std::ignore = exp(x);
  EXPECT_EQ(calls(profiler), (Calls{{"add", 1}, {"matmul", 1}, {"sin", 2}}));
  EXPECT_NE(profiler.table().find("  matmul\n"), std::string::npos);
}

TEST(Profiler, MayOverlapAnother) {
  const Tensor x = wave({4}, 1);
  Profiler first;
  std::ignore = sin(x);
  Profiler second;
  std::ignore = cos(x);
  first.stop();
  std::ignore = exp(x);
  EXPECT_EQ(calls(first), (Calls{{"cos", 1}, {"sin", 1}}));
  EXPECT_EQ(calls(second), (Calls{{"cos", 1}, {"exp", 1}}));
}

TEST(Profiler, MayOpenAndCloseInsideASpan) {
  Profiler outer;
  {
    const internal::Timed span("span");
    Profiler inner;
    { const internal::Timed nested("nested"); }
    EXPECT_EQ(calls(inner), (Calls{{"nested", 1}}));
  }
  EXPECT_EQ(calls(outer), (Calls{{"nested", 1}, {"span", 1}}));
}

TEST(Profiler, CopiesAndEscapesNames) {
  Profiler profiler;
  { const internal::Timed span(std::string("a \"long\" name with \\ and\nmore").c_str()); }
  EXPECT_NE(
      profiler.chrome_trace().find(
          R"({"name":"a \"long\" name with \\ and\u000amore","ph":"X","pid":0,"tid":0,"ts":)"),
      std::string::npos);
}

TEST(Profiler, StopsOnlyOnItsOwnThread) {
  Profiler profiler;
  std::thread([&] { EXPECT_TRUE(throws([&] { profiler.stop(); }, "only the thread")); }).join();
}

}  // namespace
}  // namespace lamina::test
