// What the tests of the pretrained models share.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "gtest/gtest.h"

namespace examples {

// A new, empty folder for the running test.
inline std::filesystem::path test_folder() {
  std::filesystem::path folder = testing::TempDir();
  folder /= testing::UnitTest::GetInstance()->current_test_info()->name();
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  return folder;
}

inline void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

// Whether `run` throws an exception whose message holds `text`.
inline testing::AssertionResult fails_with(const std::string& text,
                                           const std::function<void()>& run) {
  try {
    run();
  } catch (const std::exception& error) {
    if (std::string(error.what()).find(text) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it threw: " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

}  // namespace examples
