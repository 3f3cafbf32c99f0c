// Fits a model to one of NIST's nonlinear regression data sets.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/fit/data_set.h"
#include "lamina/examples/fit/fit.h"

ABSL_FLAG(int, start, 2, "Which of the file's starting points to use");

namespace examples {
namespace {

constexpr char kHelp[] = R"(Usage: fit FILE.dat [--start=1]

Fits a model to a nonlinear regression file of NIST's Statistical Reference Datasets, by
Levenberg-Marquardt, and compares the parameters with the certified ones. The file's "Dataset Name:"
line chooses the model, and all 27 data sets have one.

  --start=N   Which of the file's two starting points to use. The default is 2, the nearer one.
)";

// NIST certifies 11 digits.
double matching_digits(double value, double certified) {
  const double error = std::abs(value - certified) / (certified == 0 ? 1 : std::abs(certified));
  return std::clamp(-std::log10(error), 0.0, 11.0);
}

void print(const DataSet& set, const Fit& fit) {
  const std::vector<double> b = fit.parameters.to_vector<double>();
  const std::vector<double> deviations = fit.deviations.to_vector<double>();
  std::cout << absl::StrFormat("Converged in %d steps\n\n%22s %18s %18s %7s\n", fit.steps,
                               "estimate", "std. deviation", "certified", "digits");
  for (size_t i = 0; i < b.size(); ++i) {
    std::cout << absl::StrFormat("b%d = %17.10e %18.10e", i + 1, b[i], deviations[i]);
    if (const std::optional<double> certified = set.certified[i]) {
      std::cout << absl::StrFormat(" %18.10e %7.1f", *certified, matching_digits(b[i], *certified));
    }
    std::cout << '\n';
  }
  std::cout << absl::StrFormat("\nResidual sum of squares: %.10e\n", fit.sum_of_squares);
}

void run(const std::optional<std::string>& path) {
  if (!path) throw std::runtime_error("name a data file: fit FILE.dat. See --help.");
  const int start = absl::GetFlag(FLAGS_start);
  if (start != 1 && start != 2) throw std::runtime_error("--start must be 1 or 2");

  const DataSet set = read_data_set(TextFile::open(*path));
  std::cout << "Fitting " << set.name << " to " << set.y.numel() << " observations, from start "
            << start << '\n';
  const auto residuals = [&](const lamina::Tensor& b) { return set.residuals(b); };
  print(set, fit_model(residuals, lamina::tensor(set.starts[start - 1]), std::cout));
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
