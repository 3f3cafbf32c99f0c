// Checks the solver on the Taylor-Green vortex, and then finds a flow that turns into a letter.
#include <cmath>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/flow/picture.h"
#include "lamina/examples/flow/search.h"

ABSL_FLAG(int64_t, size, 128, "");
ABSL_FLAG(int64_t, iterations, 60, "");

namespace examples {
namespace {

using namespace lamina;

constexpr char kHelp[] = R"(Usage: flow [FOLDER] [--size=N] [--iterations=N]

Solves the Navier-Stokes equations in two dimensions, and checks the decay of a Taylor-Green vortex.
It then finds, by the gradient through the whole simulation, the starting vorticity that turns into
a letter L. Pictures of that flow go to the folder, which is flow_pictures by default.

  --size=N        The grid has N by N points. N is even, from 16 to 256. The default is 128.
  --iterations=N  The iterations of L-BFGS. The default is 60.
)";

constexpr double kViscosity = 0.001;
constexpr int64_t kPictures = 4;

void check_decay(const Fluid& fluid, int64_t n, const SearchOptions& options) {
  const Tensor vortex = 2 * outer(sin(grid(n)), sin(grid(n)));
  const Tensor later = compile(evolve)(fluid, vortex, options.dt, options.steps);
  const double time = options.dt * static_cast<double>(options.steps);
  const double exact = std::exp(-2 * kViscosity * time);
  std::cout << absl::StrFormat(
      "By t = %g the Taylor-Green vortex decays to %.12f, and in theory to %.12f. The largest "
      "error is %.1e.\n",
      time, (vector_norm(later) / vector_norm(vortex)).item<double>(), exact,
      max(abs(later - exact * vortex)).item<double>());
}

void run(const std::optional<std::string>& argument) {
  const int64_t n = absl::GetFlag(FLAGS_size);
  if (n < 16 || n > 256 || n % 2 != 0)
    throw std::runtime_error("--size must be even, from 16 to 256");
  SearchOptions options = {.iterations = absl::GetFlag(FLAGS_iterations)};
  if (options.iterations < 0) throw std::runtime_error("--iterations must not be negative");
  options.progress = [&](int64_t iteration, double error) {
    if (iteration % 5 != 0 && iteration != options.iterations) return;
    std::cout << absl::StrFormat("Iteration %3d: the flow misses its target by %.2f%%", iteration,
                                 100 * error)
              << std::endl;
  };

  const Fluid fluid(n, kViscosity);
  const Tensor target = letter(fluid);
  const auto limit = max(abs(target)).item<double>();
  const std::filesystem::path folder = argument.value_or("flow_pictures");
  std::filesystem::create_directories(folder);
  write_picture(folder / "target.png", target, limit);

  check_decay(fluid, n, options);
  Tensor vorticity = find_start(fluid, target, options);
  const auto advance = compile(evolve);
  for (int64_t picture = 0; picture <= kPictures; ++picture) {
    if (picture > 0) vorticity = advance(fluid, vorticity, options.dt, options.steps / kPictures);
    write_picture(folder / absl::StrFormat("flow_%d.png", picture), vorticity, limit);
  }
  std::cout << "The target and the flow, from start to end, are drawn in " << folder.string()
            << "\n";
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
