// Describes an ONNX model, times it, or writes it as C++.
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "lamina/io/onnx.h"
#include "lamina/lamina.h"

ABSL_FLAG(std::vector<std::string>, sizes, {}, "The sizes of named dims");
ABSL_FLAG(bool, time, false, "Time the model");
ABSL_FLAG(int, threads, 0, "The number of threads to time it on");
ABSL_FLAG(std::string, cpp, "", "Write the model as C++");
ABSL_FLAG(std::string, name, "model", "The name of the C++ function");

namespace lamina {
namespace {

using internal::fail;

constexpr const char* kUsage = R"(Usage: onnx_tool MODEL.onnx [FLAGS]

Prints the model's inputs, outputs and ops, and whatever Lamina does not support in it.

  --sizes=DIM=N,...  The sizes of named dims, for the flags below. Any other open dim is 1.
  --time             Time it on inputs that are zero, eagerly and compiled.
  --threads=N        Use this many threads for that. The default is all.
  --cpp=PATH         Write PATH.h and PATH.cc, which need only the standard library.
  --name=NAME        The name of the function in those. The default is "model".
)";

std::map<std::string, int64_t> given_sizes() {
  std::map<std::string, int64_t> sizes;
  for (const std::string& entry : absl::GetFlag(FLAGS_sizes)) {
    const size_t equals = entry.rfind('=');
    if (equals == std::string::npos ||
        !absl::SimpleAtoi(entry.substr(equals + 1), &sizes[entry.substr(0, equals)])) {
      fail("--sizes takes entries such as batch=8, and got \"", entry, '"');
    }
  }
  return sizes;
}

// A port prints its names escaped and in quotes, so each stays on its line, and ends no comment.
void print_ports(std::ostream& out, const io::OnnxSummary& summary, const char* margin) {
  for (size_t i = 0; i < summary.inputs.size(); ++i)
    out << margin << "input" << i << "  " << summary.inputs[i] << '\n';
  for (size_t i = 0; i < summary.outputs.size(); ++i)
    out << margin << "output" << i << " " << summary.outputs[i] << '\n';
}

void describe(const io::OnnxSummary& summary) {
  print_ports(std::cout, summary, "");
  std::cout << "opset " << summary.opset << ", with these ops:\n";
  for (const auto& [op, count] : summary.ops) std::cout << absl::StrFormat("%8d %s\n", count, op);
  for (const std::string& feature : summary.unsupported)
    std::cout << "unsupported: " << feature << '\n';
}

// Prints the time of the first call, and the median of those in the next two seconds.
void time_calls(const char* label, const std::function<void()>& call) {
  const auto microseconds = [&] {
    const auto start = std::chrono::steady_clock::now();
    call();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
        .count();
  };
  const double first = microseconds();
  std::vector<double> times;
  for (double total = 0; total < 2e6 || times.size() < 5; total += times.back())
    times.push_back(microseconds());
  std::sort(times.begin(), times.end());
  std::cout << absl::StrFormat("%-9s %12.1f us, after a first call of %.1f ms\n", label,
                               times[times.size() / 2], first / 1000);
}

void time_model(const io::OnnxModel& model, const std::vector<Tensor>& inputs) {
  if (const int threads = absl::GetFlag(FLAGS_threads); threads != 0) set_num_threads(threads);
  time_calls("eager", [&] { model(inputs); });
  const auto compiled = compile(model, {.captures = Captures::kConstant});
  time_calls("compiled", [&] { compiled(inputs); });
  if (compiled.stats().fallbacks > 0) std::cout << compiled.explain();
}

void write_cpp(const io::OnnxModel& model, const std::vector<Tensor>& inputs,
               const std::string& path) {
  const ExportedCpp code =
      export_cpp(make_fx(model, {.mode = TraceMode::kFake})(inputs), absl::GetFlag(FLAGS_name));
  std::ofstream header(path + ".h");
  print_ports(header, model.summary(), "// ");
  header << code.header;
  std::ofstream source(path + ".cc");
  source << code.source;
  if (!header.flush() || !source.flush()) fail("cannot write ", path, ".h and ", path, ".cc");
  std::cout << "wrote " << path << ".h and " << path << ".cc\n";
}

int run(const char* path) {
  // `bazel run` starts a program far from where its user typed the paths.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY"))
    std::filesystem::current_path(folder);
  const io::OnnxSummary summary = io::inspect_onnx(path);
  describe(summary);
  if (!summary.unsupported.empty()) return 1;
  const std::string cpp = absl::GetFlag(FLAGS_cpp);
  const io::OnnxModel model = io::load_onnx(path);
  if (!cpp.empty()) write_cpp(model, model.example_inputs(given_sizes()), cpp);
  if (absl::GetFlag(FLAGS_time)) time_model(model, model.example_inputs(given_sizes()));
  return 0;
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {
  const bool helps = std::any_of(argv + 1, argv + argc, [](std::string_view word) {
    return word == "--help" || word == "-h";
  });
  const std::vector<char*> words =
      helps ? std::vector<char*>() : absl::ParseCommandLine(argc, argv);
  if (words.size() != 2) {
    (helps ? std::cout : std::cerr) << lamina::kUsage;
    return helps ? 0 : 2;
  }
  try {
    return lamina::run(words[1]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
