// Which LLVM a process finds, and what it does without one. Each case is a process of its own.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "test/support/support.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

constexpr int kFused = 10;
constexpr int kUnfused = 11;

int outcome() {
  const auto f = [](const Tensor& x) { return sin(x) * 2 + x; };
  const auto compiled = compile(f);
  const Tensor x = wave({100}, 1) * 1e15;
  if (!close(compiled(x), f(x))) return 1;
  return compiled.explain().find("fused(") != std::string::npos ? kFused : kUnfused;
}

// The file of a library that this process has loaded.
fs::path loaded_file(const std::string& name) {
  std::ifstream lines("/proc/self/maps");
  for (std::string line; std::getline(lines, line);) {
    if (line.find("/" + name) != std::string::npos) return line.substr(line.find('/'));
  }
  return {};
}

class LlvmDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(LlvmDeathTest, ALibraryThatCannotServeCostsOnlySpeed) {
  const auto outcome_with = [](const char* file) {
    setenv("LAMINA_LLVM", file, 1);
    return outcome();
  };
  EXPECT_EXIT(_exit(outcome_with("libnothing.so")), testing::ExitedWithCode(kUnfused),
              "^[^\n]*libnothing.so: cannot open[^\n]*\n$");
  EXPECT_EXIT(_exit(outcome_with("libm.so.6")), testing::ExitedWithCode(kUnfused),
              "^[^\n]*libm.so.6 is not LLVM 18 or later[^\n]*\n$");
  // The linters bring the first. One that the system lacks is refused too.
  for (const char* old : {"libLLVM-14.so.1", "libLLVM-15.so.1", "libLLVM-16.so.1"}) {
    EXPECT_EXIT(_exit(outcome_with(old)), testing::ExitedWithCode(kUnfused),
                "^[^\n]*(is not LLVM 18 or later|cannot open)[^\n]*\n$");
  }
}

// The loader's path has a useless library under each of LLVM's names, but for one.
TEST_F(LlvmDeathTest, AnyVersionIsFoundByItself) {
  const fs::path folder = testing::TempDir() + "/libraries";
  const char* const path = std::getenv("LD_LIBRARY_PATH");
  const std::string usual = path != nullptr ? path : "";
  const bool is_parent = usual != folder;
  if (is_parent) {
    ASSERT_EQ(outcome(), kFused);
  }
  setenv("LD_LIBRARY_PATH", folder.c_str(), 1);
  for (const std::string real : {"libLLVM.so.18.1", "libLLVM-21.so", "libLLVM.so.30.1", "none"}) {
    if (is_parent) {
      fs::remove_all(folder);
      fs::create_directories(folder);
      for (int version = 18; version <= 40; ++version) {
        const std::string number = std::to_string(version);
        for (const std::string& name : {"libLLVM.so." + number + ".1", "libLLVM-" + number + ".so"})
          fs::create_symlink(loaded_file(name == real ? "libLLVM" : "libm.so"), folder / name);
      }
    }
    EXPECT_EXIT(_exit(outcome()), testing::ExitedWithCode(real != "none" ? kFused : kUnfused),
                real != "none" ? "^$" : "no libLLVM of version 18 or later");
  }
  setenv("LD_LIBRARY_PATH", usual.c_str(), 1);
}

}  // namespace
}  // namespace lamina::test
