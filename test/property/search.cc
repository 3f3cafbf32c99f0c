#include "lamina/test/property/search.h"

#include <ostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace lamina::property {
namespace {

Verdict verdict_on(const Experiment& experiment) {
  return judge(subject_of(experiment.program).value(), experiment.stack, experiment.seed);
}

std::vector<Experiment> simpler_experiments(const Experiment& experiment) {
  std::vector<Experiment> all;
  for (int64_t i = std::ssize(experiment.stack) - 1; i >= 0; --i) {
    Stack& stack = all.emplace_back(experiment).stack;
    stack.erase(stack.begin() + i);
    const Layer plain = {.transform = experiment.stack[i].transform};
    if (source_of(plain) != source_of(experiment.stack[i])) {
      all.emplace_back(experiment).stack[i] = plain;
    }
  }
  for (const Program& program : simpler_programs(experiment.program)) {
    if (subject_of(program)) all.emplace_back(experiment).program = program;
  }
  return all;
}

}  // namespace

Experiment random_experiment(uint64_t seed) {
  Random random(seed);
  Experiment experiment = {.program = random_program(random), .seed = seed};
  experiment.stack.resize(random.between(1, kDeepestStack));
  for (Layer& layer : experiment.stack) layer = random_layer(random);
  return experiment;
}

Experiment shrink(Experiment experiment, const std::function<bool(const Experiment&)>& fails) {
  while (true) {
    const std::vector<Experiment> candidates = simpler_experiments(experiment);
    const auto found = std::find_if(candidates.begin(), candidates.end(), fails);
    if (found == candidates.end()) return experiment;
    experiment = *found;
  }
}

std::string source_of(const Experiment& experiment) {
  std::vector<std::string> shapes;
  for (const Shape& shape : experiment.program.inputs) {
    shapes.push_back(absl::StrCat("Shape{", absl::StrJoin(Dims(shape), ", "), "}"));
  }
  std::vector<std::string> layers;
  for (const Layer& layer : experiment.stack) layers.push_back(source_of(layer));
  const bool writes_inputs = subject_of(experiment.program).value().writes_inputs;
  return absl::StrCat("const auto f = ", source_of(experiment.program),
                      ";\nconst Stack innermost_first = {", absl::StrJoin(layers, ", "),
                      "};\nEXPECT_EQ(fault_of(f, {", absl::StrJoin(shapes, ", "),
                      "}, /*writes_inputs=*/", writes_inputs ? "true" : "false",
                      ", innermost_first, ", experiment.seed, "), \"\");\n");
}

Tally search(uint64_t first, int64_t count, int64_t most_failures, std::ostream& out) {
  Tally tally;
  for (; tally.programs < count && tally.failures < most_failures; ++tally.programs) {
    const Experiment experiment = random_experiment(first + tally.programs);
    const Verdict verdict = verdict_on(experiment);
    tally.unsettled += verdict.unsettled;
    ++tally.by_depth[verdict.depth - 1];
    if (verdict.fault.empty()) continue;
    ++tally.failures;
    const Experiment small = shrink(
        experiment, [](const Experiment& other) { return !verdict_on(other).fault.empty(); });
    out << "// Seed " << experiment.seed << ": "
        << absl::StrReplaceAll(verdict_on(small).fault, {{"\n", "\n// "}}) << "\n"
        << source_of(small) << std::endl;
  }
  return tally;
}

}  // namespace lamina::property
