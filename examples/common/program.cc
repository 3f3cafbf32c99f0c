#include "lamina/examples/common/program.h"

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/flags/usage.h"

namespace examples {

int run_program(int argc, char** argv, std::string_view help,
                void (*job)(const std::optional<std::string>& argument)) {
  for (const std::string_view word : std::vector<char*>(argv + 1, argv + argc)) {
    if (word == "--help" || word == "-h") {
      std::cout << help;
      return 0;
    }
  }
  absl::SetProgramUsageMessage(std::string(help));
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  try {
    if (words.size() > 2) throw std::runtime_error("expected one input at most. See --help.");
    // `bazel run` starts a program far from where its user typed the paths.
    if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
      std::filesystem::current_path(folder);
    }
    job(words.size() == 2 ? std::optional<std::string>(words[1]) : std::nullopt);
    return 0;
  } catch (const std::exception& error) {
    std::cout.flush();
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace examples
