#include "lamina/examples/potential/training.h"

#include <bit>
#include <filesystem>
#include <ostream>
#include <sstream>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "lamina/io/io.h"
#include "lamina/nn/nn.h"

namespace examples {
namespace {

namespace nn = lamina::nn;
namespace optim = lamina::optim;
using lamina::Tensor;

using Settings = std::map<std::string, std::string>;

constexpr char kFormat[] = "lamina-potential";
constexpr char kVersion[] = "1";

// Of the energy per atom, beside the forces, in 1 / angstrom².
constexpr double kEnergyWeight = 10;

// FNV-1a, over all that training reads. It is to six decimals, since generated data differs in its
// last bits from one kind of processor to another.
uint64_t fingerprint(const std::vector<Sample>& samples) {
  uint64_t hash = 0xcbf29ce484222325;
  const auto add = [&](const auto& values) {
    for (const auto value : values) {
      const auto bits = std::bit_cast<uint64_t>(std::round(static_cast<double>(value) * 1e6) + 0.0);
      for (int k = 0; k < 64; k += 8) hash = (hash ^ (bits >> k & 0xFF)) * 0x100000001b3;
    }
  };
  for (const auto& [structure, pairs] : samples) {
    add(structure.elements);
    add(structure.periodic);
    add(std::array{structure.energy});
    for (const Vector& row : structure.cell) add(row);
    for (const Vector& row : structure.positions) add(row);
    for (const Vector& row : structure.forces) add(row);
  }
  return hash;
}

Settings settings_of(const DataSet& data, const TrainOptions& options) {
  const auto shortest = [](double x) { return (std::ostringstream() << lamina::Scalar(x)).str(); };
  return {{"format", kFormat},
          {"version", kVersion},
          {"data", absl::StrFormat("%016x", fingerprint(data.training))},
          {"cutoff", shortest(options.model.cutoff)},
          {"features", std::to_string(options.model.features)},
          {"rounds", std::to_string(options.model.rounds)},
          {"steps", std::to_string(options.steps)},
          {"batch_size", std::to_string(options.batch_size)},
          {"lr", shortest(options.lr)},
          {"seed", std::to_string(options.seed)}};
}

void resume(const std::string& path, const Settings& settings, TrainState& state,
            std::ostream& log) {
  Settings saved = lamina::io::safetensors_metadata(path);
  if (saved["format"] != kFormat)
    throw std::runtime_error(path + " is no checkpoint of this program");
  if (saved["version"] != kVersion) throw std::runtime_error(path + " is from a later release");
  for (const auto& [name, value] : settings) {
    if (saved[name] == value || name == "steps" || name == "data") continue;
    throw std::runtime_error(
        absl::StrFormat("%s was made with --%s=%s, not %s. Pass that, or name another checkpoint.",
                        path, name, saved[name], value));
  }
  if (saved["data"] != settings.at("data")) {
    throw std::runtime_error(path + " was trained on other data. Name another checkpoint.");
  }
  nn::load_state_dict(state, lamina::io::load_safetensors(path));
  log << "Resuming from " << path << " at step " << state.optimizer.step_count.item<int64_t>()
      << (saved["steps"] != settings.at("steps") ? ", with the schedule of the new --steps" : "")
      << '\n';
}

// The root mean square errors of the energy per atom and of the forces.
std::pair<double, double> score(const Potential& model, const std::vector<Sample>& samples) {
  double energy = 0;
  double force = 0;
  double atoms = 0;
  for (const Sample& sample : samples) {
    const Errors errors = errors_of(model, make_batch({&sample}));
    const auto size = static_cast<double>(sample.structure.elements.size());
    energy += errors.energy.item<double>();
    force += errors.force.item<double>() * size;
    atoms += size;
  }
  return {std::sqrt(energy / static_cast<double>(samples.size())), std::sqrt(force / atoms)};
}

void check(const TrainOptions& options) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw std::runtime_error(rule);
  };
  require(options.model.features >= 1 && options.model.features <= 4096,
          "--features must be from 1 to 4096");
  require(options.model.rounds >= 1 && options.model.rounds <= 32, "--rounds must be from 1 to 32");
  require(options.steps >= 0 && options.stop_at.value_or(0) >= 0,
          "--steps and --stop_at must not be negative");
  require(options.batch_size >= 1, "--batch_size must be positive");
  require(options.checkpoint_every >= 1, "--checkpoint_every must be positive");
  require(options.lr > 0 && std::isfinite(options.lr), "--lr must be positive");
}

}  // namespace

Errors errors_of(const Potential& model, const Batch& batch, const Total& total) {
  const auto mean_square = [&](const Tensor& x) {
    if (!total) return mean(square(x));
    return total(sum(square(x))) / total(full({}, x.numel(), x.options()));
  };
  const auto [energies, forces] = model(batch);
  const Tensor energy = mean_square((energies - batch.energies) / batch.sizes);
  const Tensor force = mean_square(forces - batch.forces);
  return {(kEnergyWeight * energy + force) / square(model.force_scale), energy, force};
}

std::tuple<Errors, Potential> errors_and_gradient(const Potential& model, const Batch& batch,
                                                  const Total& total) {
  const auto [value, gradient] = nn::loss_and_grads([&](const Potential& tracked) {
    const Errors errors = errors_of(tracked, batch, total);
    return lamina::WithAux{errors.loss, errors};
  })(model);
  if (!total) return {value.aux, gradient};
  // Every replica returned the whole loss, so their sum counts it once for each.
  const Tensor replicas = total(ones_like(value.aux.loss));
  return {value.aux,
          lamina::tree_map([&](const Tensor& part) { return total(part) / replicas; }, gradient)};
}

Errors train_step(const TrainState& state, const Batch& batch, const optim::Schedule& schedule,
                  const Total& total) {
  const auto [errors, gradient] = errors_and_gradient(state.model, batch, total);
  optim::clip_norm_(state.model, gradient, 1);
  state.optimizer.lr.fill_(schedule(state.optimizer.step_count));
  state.optimizer.step(state.model, gradient);
  return errors;
}

DataSet::DataSet(const std::vector<Structure>& structures, double cutoff) {
  if (!(cutoff > 0) || std::isinf(cutoff)) throw std::runtime_error("--cutoff must be positive");
  bool has_pairs = false;
  for (size_t i = 0; i < structures.size(); ++i) {
    std::vector<Sample>& part = i % 10 == 9 ? held_out : training;
    try {
      part.push_back({structures[i], neighbours(structures[i], cutoff)});
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(absl::StrFormat("in frame %d, %s", i + 1, error.what()));
    }
    has_pairs |= !part.back().pairs.empty();
  }
  if (!has_pairs) {
    throw std::runtime_error(
        absl::StrFormat("no two atoms are within the cutoff of %g. Is it in angstroms?", cutoff));
  }
}

std::vector<const Sample*> samples_at(const std::vector<Sample>& data, int64_t step,
                                      const TrainOptions& options) {
  const int64_t size = std::min(options.batch_size, std::ssize(data));
  const int64_t per_pass = std::ssize(data) / size;
  const lamina::Generator shuffler;
  shuffler.set_state({.seed = ~options.seed, .draws = static_cast<uint64_t>(step / per_pass)});
  const Tensor order = randperm(data.size(), shuffler);
  std::vector<const Sample*> samples;
  for (const int64_t i : order.narrow(0, step % per_pass * size, size).to_vector<int64_t>()) {
    samples.push_back(&data[i]);
  }
  return samples;
}

optim::Schedule schedule_for(const TrainOptions& options) {
  const int64_t warm_up = options.steps / 20 + 1;
  return optim::sequential_lr(
      {optim::linear_lr(options.lr, 0.1, 1, warm_up),
       optim::cosine_annealing_lr(options.lr, std::max<int64_t>(options.steps - warm_up, 1))},
      {warm_up});
}

TrainState initial_state(const DataSet& data, const TrainOptions& options) {
  lamina::manual_seed(options.seed);
  const Potential model(options.model, data.training);
  return {model, optim::AdamW(model, {.lr = options.lr, .weight_decay = 1e-3})};
}

Trained train(const DataSet& data, const TrainOptions& options, std::ostream& log) {
  check(options);
  TrainState state = initial_state(data, options);
  const Settings settings = settings_of(data, options);
  const auto save = [&] {
    if (options.checkpoint.empty()) return;
    lamina::io::save_safetensors(options.checkpoint, nn::state_dict(state), settings);
  };
  // Saving at once finds a path that cannot be written before any work is lost.
  std::filesystem::exists(options.checkpoint) ? resume(options.checkpoint, settings, state, log)
                                              : save();

  const auto step = lamina::compile(
      [schedule = schedule_for(options)](const TrainState& now, const Batch& batch) {
        return train_step(now, batch, schedule);
      },
      {.fullgraph = true, .dynamic = lamina::Dynamic::kNever});

  const std::vector<Sample>& unseen = data.held_out.empty() ? data.training : data.held_out;
  const int64_t last = std::min(options.steps, options.stop_at.value_or(options.steps));
  const int64_t period = std::clamp<int64_t>(options.steps / 10, 1, 500);
  const auto first = state.optimizer.step_count.item<int64_t>();
  if (first < 0) throw std::runtime_error(options.checkpoint + " has a negative step count");
  if (first < last) {
    // A plan's rounding can depend on the sizes that it was traced for. So every process traces on
    // the first batch, whose marks make the sizes symbols at once.
    if (first > 0) step(nn::deep_copy(state), make_batch(samples_at(data.training, 0, options)));
    log << "  step        rate        loss   energy error (meV/atom)   force error (meV/A)"
        << std::endl;
  }
  for (int64_t done = first + 1; done <= last; ++done) {
    const Errors errors = step(state, make_batch(samples_at(data.training, done - 1, options)));
    const auto loss = errors.loss.item<double>();
    const bool saves = done % options.checkpoint_every == 0 || done == last;
    const auto is_finite = [](const Tensor& x) { return isfinite(x).all().item<bool>(); };
    if (!std::isfinite(loss) ||
        (saves && !std::ranges::all_of(lamina::tree_leaves(state), is_finite))) {
      throw std::runtime_error(absl::StrFormat("training diverged at step %d. Lower --lr.", done));
    }
    if (saves) save();
    if (done % period != 0 && done != last) continue;
    const auto [energy, force] = score(state.model, unseen);
    log << absl::StrFormat("%6d %11.2e %11.2e %25.2f %21.2f", done,
                           state.optimizer.lr.item<double>(), loss, 1000 * energy, 1000 * force)
        << std::endl;
  }
  const auto [energy, force] = score(state.model, unseen);
  return {state, energy, force, step.stats().compilations};
}

}  // namespace examples
