// Relaxes a Lennard-Jones cluster, and prints its vibration frequencies.
#include <cmath>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/cluster/atoms.h"
#include "lamina/examples/cluster/lennard_jones.h"
#include "lamina/examples/common/program.h"

ABSL_FLAG(double, sigma, 1, "The potential's sigma, in the unit of the XYZ files");
ABSL_FLAG(std::string, output, "", "Where to write the relaxed cluster");
ABSL_FLAG(int, max_steps, 20000, "When to give up");

namespace examples {
namespace {

constexpr char kHelp[] = R"(Usage: cluster [13 | 55 | 147 | FILE.xyz] [OPTIONS]

Relaxes a Lennard-Jones cluster to a local minimum, and prints its energy and vibration frequencies
in reduced units. It starts from an icosahedron of 13, 55 (the default) or 147 atoms, or from the
first frame of an XYZ file. All atoms are alike, whatever their element.

  --sigma=S       The potential's sigma in the unit of the XYZ files: 3.405 for argon in angstroms.
                  The default is 1.
  --output=FILE   Write the relaxed cluster as an XYZ file.
  --max_steps=N   Give up after N steps. The default is 20000.
)";

Atoms load(const std::string& source, double sigma) {
  if (source == "13") return icosahedron(1);
  if (source == "55") return icosahedron(2);
  if (source == "147") return icosahedron(3);
  if (source.find_first_not_of("0123456789") == std::string::npos) {
    throw std::runtime_error("the icosahedra have 13, 55 or 147 atoms, not \"" + source + "\"");
  }
  const Atoms atoms = read_xyz(TextFile::open(source));
  return {atoms.elements, atoms.positions / sigma};
}

// A file in other units still relaxes, but not to the minimum that its shape is near.
void check_scale(const lamina::Tensor& x) {
  const lamina::Tensor distances = vector_norm(x.unsqueeze(1) - x.unsqueeze(0), 2, -1);
  const auto nearest = where(distances > 0, distances, INFINITY).min().item<double>();
  if (x.size(0) > 1 && (nearest < 0.6 || nearest > 2)) {
    std::cerr << absl::StrFormat(
        "warning: the closest atoms are %.3g sigma apart, and a bond is 1.12. Is --sigma right?\n",
        nearest);
  }
}

void print(const Minimum& minimum) {
  std::cout << "\nAngular frequencies, in units of sqrt(epsilon / (mass sigma^2)):";
  for (size_t i = 0; i < minimum.frequencies.size(); ++i) {
    std::cout << (i % 10 == 0 ? "\n" : "") << absl::StrFormat("%9.4f", minimum.frequencies[i]);
  }
  std::cout << absl::StrFormat("\n\nEnergy: %.6f\nZero modes: %d\nVibrations: %d\n", minimum.energy,
                               minimum.zero_modes, minimum.frequencies.size());
  if (minimum.zero_modes > std::min<int64_t>(6, 2 * minimum.positions.size(0) + 1)) {
    std::cerr << "warning: some atoms are too far away to be bound, and add zero modes\n";
  }
}

void run(const std::optional<std::string>& source) {
  const double sigma = absl::GetFlag(FLAGS_sigma);
  if (!std::isfinite(sigma) || sigma <= 0) throw std::runtime_error("--sigma must be positive");
  const Atoms atoms = load(source.value_or("55"), sigma);
  check_scale(atoms.positions);

  std::cout << "Relaxing a Lennard-Jones cluster of " << atoms.elements.size() << " atoms\n";
  const Minimum minimum = relax(atoms.positions, absl::GetFlag(FLAGS_max_steps), std::cout);
  print(minimum);

  if (const std::string path = absl::GetFlag(FLAGS_output); !path.empty()) {
    std::ofstream out(path);
    write_xyz(out, {atoms.elements, minimum.positions * sigma},
              absl::StrFormat("energy=%.9f sigma=%g", minimum.energy, sigma));
    if (!out.flush()) throw std::runtime_error("cannot write " + path);
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
