#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/float8/training.h"

ABSL_FLAG(int, steps, 600, "");

namespace {

constexpr std::string_view kHelp = R"(Usage: float8 [--steps=N]

Trains a small network on two spirals, through scaled float8 casts and then in float32.
  --steps=N   The number of batches to train on. The default is 600.
)";

void run(const std::optional<std::string>& argument) {
  if (argument) throw std::runtime_error("it takes no file, and got " + *argument);
  const int steps = absl::GetFlag(FLAGS_steps);
  if (steps < 1) throw std::runtime_error("--steps must be positive");
  for (const bool in_float8 : {true, false}) {
    std::cout << (in_float8 ? "In float8" : "In float32") << "\n  step       loss\n";
    const examples::Trained trained = examples::train(in_float8, steps, std::cout);
    std::cout << absl::StrFormat("On new points the loss is %.4f, and %.1f%% are right.\n\n",
                                 trained.loss, 100 * trained.accuracy);
  }
}

}  // namespace

int main(int argc, char** argv) { return examples::run_program(argc, argv, kHelp, run); }
