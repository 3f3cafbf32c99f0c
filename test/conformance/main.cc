#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "lamina/backends/cuda/cuda.h"
#include "lamina/test/conformance/runner.h"

ABSL_FLAG(std::vector<std::string>, modes, {},
          "Run only these modes: whole names such as compile.vjp, or parts such as vmap or jvp.");
ABSL_FLAG(std::string, filter, "", "Run only the cases whose id contains this text.");
ABSL_FLAG(bool, guards, false, "Print each guard that keeps a symbolic graph from other sizes.");
ABSL_FLAG(int, sample, 1,
          "Generate machine code for only one case in N. The others' plans call prebuilt kernels.");
ABSL_FLAG(int, exported, 0, "Also run one case in N as exported C++, which g++ or CXX builds.");
ABSL_FLAG(std::string, device, "cpu", "Where the tensors are: cpu or cuda.");

int main(int argc, char** argv) try {
  using lamina::conformance::Failure;
  const std::string usage =
      "Usage: conformance [--modes=a,b] [--filter=TEXT] [--guards] [--sample=N] "
      "[--exported=N] [--device=cpu|cuda] FILE.jsonl...";
  absl::SetProgramUsageMessage("Runs conformance cases in every mode. " + usage);
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  if (words.size() < 2 || absl::GetFlag(FLAGS_sample) < 1 || absl::GetFlag(FLAGS_exported) < 0)
    throw Failure(usage);

  lamina::conformance::Runner runner(std::cout, absl::GetFlag(FLAGS_modes),
                                     absl::GetFlag(FLAGS_filter), absl::GetFlag(FLAGS_guards));
  runner.sample_generated_code(absl::GetFlag(FLAGS_sample));
  runner.sample_exported_code(absl::GetFlag(FLAGS_exported));
  if (const std::string device = absl::GetFlag(FLAGS_device); device == "cuda") {
    if (absl::GetFlag(FLAGS_exported) > 0) throw Failure("exported code runs only on the CPU");
    lamina::cuda::synchronize();  // It says why, if there is no device.
    runner.run_on(lamina::Device::cuda());
  } else if (device != "cpu") {
    throw Failure("unknown device " + device + "; there are cpu and cuda");
  }
  for (const std::string& path : std::vector<std::string>(words.begin() + 1, words.end())) {
    std::ifstream file(path);
    if (!file || std::filesystem::is_directory(path)) {
      throw Failure("cannot read " + path + " (under `bazel run`, give an absolute path)");
    }
    runner.run(file, path);
  }
  return runner.finish() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
