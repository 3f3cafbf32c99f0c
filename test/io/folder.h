// What the tests of files share.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "lamina/io/tensors/elements.h"
#include "test/support/support.h"

namespace lamina::test {

// Gives each test an empty folder.
class InFolder : public testing::Test {
 protected:
  InFolder() {
    std::filesystem::remove_all(folder_);
    std::filesystem::create_directories(folder_);
  }

  const std::filesystem::path folder_ = std::filesystem::path(testing::TempDir()) / "lamina_io";
  const std::filesystem::path file_ = folder_ / "file";
};

inline std::string contents(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected) {
  using internal::stored::bytes_of;
  if (actual.type() == expected.type() && bytes_of(clone(actual)) == bytes_of(clone(expected))) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << actual << "\nis not\n" << expected;
}

}  // namespace lamina::test
