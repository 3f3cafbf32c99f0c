// Trains an interatomic potential, and runs molecular dynamics with it.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/potential/dynamics.h"
#include "lamina/examples/potential/training.h"
#include "lamina/examples/potential/xyz.h"

ABSL_FLAG(int64_t, structures, 400, "How many structures to generate");
ABSL_FLAG(double, cutoff, examples::ModelOptions().cutoff, "The reach of a message");
ABSL_FLAG(int64_t, features, examples::ModelOptions().features, "Features per atom");
ABSL_FLAG(int64_t, rounds, examples::ModelOptions().rounds, "Rounds of messages");
ABSL_FLAG(int64_t, steps, examples::TrainOptions().steps, "Training steps in all");
ABSL_FLAG(int64_t, batch_size, examples::TrainOptions().batch_size, "Structures per step");
ABSL_FLAG(double, lr, examples::TrainOptions().lr, "The highest learning rate");
ABSL_FLAG(uint64_t, seed, 0, "Of all that is random");
ABSL_FLAG(std::string, checkpoint, "", "Where to save, and to resume from");
ABSL_FLAG(int64_t, checkpoint_every, examples::TrainOptions().checkpoint_every, "Steps per save");
ABSL_FLAG(int64_t, stop_at, 0, "The step at which to save and stop");
ABSL_FLAG(int64_t, md_steps, examples::DynamicsOptions().steps, "Steps of dynamics");
ABSL_FLAG(double, dt, examples::DynamicsOptions().dt, "The time step");
ABSL_FLAG(double, temperature, examples::DynamicsOptions().temperature, "At the start");
ABSL_FLAG(std::string, trajectory, "", "Where to write the dynamics");

namespace examples {
namespace {

constexpr char kHelp[] = R"(Usage: potential [FILE.xyz] [OPTIONS]

Trains a message-passing interatomic potential on energies and forces, and then runs molecular
dynamics with it from the largest structure. The data is an extended XYZ file in angstroms and
electronvolts, or else copper and silver clusters that it generates.

  --structures=N        How many to generate. The default is 400.
  --cutoff=R            How far a message reaches, in angstroms. The default is 5.
  --features=N          Features per atom. The default is 24.
  --rounds=N            Rounds of messages. The default is 2.
  --steps=N             Training steps in all. The default is 2000.
  --batch_size=N        Structures per step. The default is 8.
  --lr=RATE             The highest learning rate. The default is 0.01.
  --seed=N              Of the data, the weights, the batches and the velocities.
  --checkpoint=FILE     Save the training there, and go on from it if it exists.
  --checkpoint_every=N  Steps between saves. The default is 200.
  --stop_at=N           Save and stop at step N, as if interrupted.
  --md_steps=N          Steps of dynamics, or 0 for none. The default is 2000.
  --dt=T                The time step, in femtoseconds. The default is 1.
  --temperature=T       Of the first velocities, in kelvins. The default is 300.
  --trajectory=FILE     Write every tenth step as extended XYZ.
)";

void require(bool holds, const std::string& rule) {
  if (!holds) throw std::runtime_error(rule);
}

bool is_same_file(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  return !a.empty() && !b.empty() &&
         fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b));
}

void run_dynamics(const Potential& model, const Structure& start, const DynamicsOptions& options,
                  const std::string& path) {
  std::ofstream trajectory;
  if (!path.empty()) trajectory.open(path);
  require(trajectory.good(), "cannot write " + path);
  std::cout << "\nDynamics of " << start.elements.size() << " atoms\n"
            << " time (fs)   potential (eV)   kinetic (eV)       total (eV)" << std::endl;
  double least = INFINITY;
  double most = 0;
  const double drift = simulate(learnt_field(model), start, options, [&](const Moment& now) {
    least = std::min(least, now.kinetic);
    most = std::max(most, now.kinetic);
    if (!path.empty() && now.step % 10 == 0) write_frame(trajectory, now.structure);
    if (now.step % std::clamp<int64_t>(options.steps / 10, 1, 10'000) != 0) return;
    std::cout << absl::StrFormat("%10.1f %16.6f %14.6f %16.6f",
                                 options.dt * static_cast<double>(now.step), now.structure.energy,
                                 now.kinetic, now.total())
              << std::endl;
  });
  require(path.empty() || trajectory.flush().good(), "cannot write " + path);
  std::cout << absl::StrFormat(
      "\nThe total energy stayed within %.2g eV, while the kinetic energy ranged over %.2g eV.\n",
      drift, most - least);
  if (drift > 0.05 * (most - least) && drift > 1e-6) {
    std::cerr << "warning: energy is poorly conserved. Lower --dt or --temperature.\n";
  }
}

void run(const std::optional<std::string>& source) {
  using absl::GetFlag;
  TrainOptions options = {
      .model = {GetFlag(FLAGS_cutoff), GetFlag(FLAGS_features), GetFlag(FLAGS_rounds)},
      .steps = GetFlag(FLAGS_steps),
      .batch_size = GetFlag(FLAGS_batch_size),
      .lr = GetFlag(FLAGS_lr),
      .seed = GetFlag(FLAGS_seed),
      .checkpoint = GetFlag(FLAGS_checkpoint),
      .checkpoint_every = GetFlag(FLAGS_checkpoint_every)};
  if (GetFlag(FLAGS_stop_at) != 0) options.stop_at = GetFlag(FLAGS_stop_at);
  const DynamicsOptions dynamics = {GetFlag(FLAGS_md_steps), GetFlag(FLAGS_dt),
                                    GetFlag(FLAGS_temperature), options.seed};
  const int64_t count = GetFlag(FLAGS_structures);
  const std::string trajectory = GetFlag(FLAGS_trajectory);
  require(count >= 1 && count <= 1'000'000, "--structures must be from 1 to 1000000");
  require(!options.stop_at || !options.checkpoint.empty(), "--stop_at needs --checkpoint");
  require(dynamics.steps >= 0, "--md_steps must not be negative");
  require(dynamics.dt > 0 && std::isfinite(dynamics.dt), "--dt must be positive");
  require(dynamics.temperature >= 0 && std::isfinite(dynamics.temperature),
          "--temperature must not be negative");
  require(!is_same_file(trajectory, source.value_or("")) &&
              !is_same_file(trajectory, options.checkpoint),
          "--trajectory would overwrite " + trajectory);
  require(trajectory.empty() ||
              std::filesystem::is_directory(std::filesystem::absolute(trajectory).parent_path()),
          "cannot write " + trajectory + ": its folder does not exist");

  const std::vector<Structure> structures =
      source ? read_frames(TextFile::open(*source)) : reference_data(count, 24, options.seed);
  const auto [smallest, largest] = std::ranges::minmax(
      structures, {}, [](const Structure& structure) { return structure.elements.size(); });
  const DataSet data(structures, options.model.cutoff);
  std::cout << absl::StrFormat(
      "Training on %d structures of %d to %d atoms. The errors are %s.\n", data.training.size(),
      smallest.elements.size(), largest.elements.size(),
      data.held_out.empty() ? "their own"
                            : absl::StrFormat("those of %d others", data.held_out.size()));

  const Trained trained = train(data, options, std::cout);
  std::cout << absl::StrFormat(
      "\nRoot mean square errors: %.2f meV per atom, and %.2f meV/A in forces of %.0f meV/A.\n"
      "Compilations of the training step: %d\n",
      1000 * trained.energy_error, 1000 * trained.force_error,
      1000 * trained.state.model.force_scale.item<double>(), trained.compilations);
  if (options.stop_at.value_or(options.steps) < options.steps) {
    std::cout << "Stopped. Run it again without --stop_at to go on.\n";
  } else if (dynamics.steps > 0) {
    run_dynamics(trained.state.model, largest, dynamics, trajectory);
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
