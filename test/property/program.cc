#include "lamina/test/property/program.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lamina::property {
namespace {

constexpr double kLargestValue = 12;
constexpr int64_t kMostElements = 36;
constexpr int64_t kHighestRank = 4;

Tensor run(const Step& step, const Values& values) {
  const auto [a, b, c] = step.operands;
  return step.op->run(values[a], values[b], values[c], step.integers, step.number);
}

bool is_tame(const Tensor& x) {
  return x.dim() <= kHighestRank && x.numel() <= kMostElements &&
         std::ranges::all_of(x.to_vector<double>(),
                             [](double value) { return std::abs(value) <= kLargestValue; });
}

// Runs steps eagerly, and follows which values view an input.
class Rehearsal {
 public:
  explicit Rehearsal(const Shapes& inputs)
      : values_(samples(inputs, 0)), frozen_(inputs.size(), false) {
    for (size_t i = 0; i < inputs.size(); ++i) viewed_.emplace_back(i);
  }

  const Values& values() const { return values_; }
  bool writes_inputs() const { return writes_inputs_; }

  // If the step is unfit, it changes nothing and gives false.
  bool append(const Step& step) {
    const Effect effect = step.op->effect;
    const Tensor& first = values_[step.operands[0]];
    std::optional<size_t> input = viewed_[step.operands[0]];
    if (effect == Effect::kPure) input.reset();
    if (effect == Effect::kWrite && input && frozen_[*input]) return false;
    try {
      const Tensor before = effect == Effect::kWrite ? first.clone() : Tensor();
      const Tensor result = run(step, values_);
      if (!is_tame(result)) {
        if (before.defined()) first.copy_(before);
        return false;
      }
      values_.push_back(result);
    } catch (const Error&) {
      return false;
    }
    viewed_.push_back(input);
    if (input && effect == Effect::kViewOrCopy) frozen_[*input] = true;
    if (input && effect == Effect::kWrite) writes_inputs_ = true;
    return true;
  }

 private:
  Values values_;
  std::vector<std::optional<size_t>> viewed_;
  // Whether a write to the input would now show or not according to its strides.
  std::vector<bool> frozen_;
  bool writes_inputs_ = false;
};

bool fits(Fit fit, const Shape& a, const Shape& b) {
  if (fit == Fit::kSame) return a == b;
  if (fit == Fit::kSameLastSize) return !b.empty() && a.back() == b.back();
  if (fit == Fit::kInto && b.size() > a.size()) return false;
  for (auto p = a.rbegin(), q = b.rbegin(); p != a.rend() && q != b.rend(); ++p, ++q) {
    if (*p != *q && *q != 1 && (fit == Fit::kInto || *p != 1)) return false;
  }
  return true;
}

// Half of the steps are views or writes.
const Op& random_op(Random& random) {
  const std::vector<Op>& ops = all_ops();
  const Effect wanted = random.pick({Effect::kPure, Effect::kPure, Effect::kView, Effect::kWrite});
  while (true) {
    const Op& op = ops[random.below(std::ssize(ops))];
    if ((op.effect == Effect::kViewOrCopy ? Effect::kView : op.effect) == wanted) return op;
  }
}

std::optional<Step> random_step(Random& random, const Values& values) {
  const Op& op = random_op(random);
  const size_t a = random.one_in(2) ? values.size() - 1 : random.below(std::ssize(values));
  const Shape& shape = values[a].shape();
  if (std::ssize(shape) < op.least_rank) return std::nullopt;
  const auto partner = [&] {
    for (int attempt = 0; attempt < 6; ++attempt) {
      const size_t b = random.below(std::ssize(values));
      if (b != a && fits(op.fit, shape, values[b].shape())) return b;
    }
    return a;
  };
  return Step{.op = &op,
              .operands = {a, partner(), partner()},
              .integers = op.draw == nullptr ? Dims() : op.draw(random, shape),
              .number = random.pick({-0.613, 0.137, 0.459, 1.291})};
}

// They broadcast with one another.
Shapes random_inputs(Random& random) {
  Shape common;
  for (int rank = random.pick({0, 1, 1, 2, 2, 2, 3}); rank > 0; --rank) {
    common.push_back(random.one_in(16) ? 0 : random.pick({1, 2, 2, 3, 3}));
  }
  Shapes inputs = {common};
  for (int64_t more = random.below(3); more > 0; --more) {
    const int64_t dropped = random.one_in(2) ? 0 : random.between(0, std::ssize(common));
    Shape shape(common.begin() + dropped, common.end());
    for (SymInt& size : shape) size = random.one_in(5) ? SymInt(1) : size;
    inputs.push_back(shape);
  }
  return inputs;
}

// The uses of `value` take `replacement` instead.
Program without_value(Program program, size_t value, size_t replacement) {
  const auto renumber = [&](size_t& use) {
    if (use == value) use = replacement;
    if (use > value) --use;
  };
  for (Step& step : program.steps) std::ranges::for_each(step.operands, renumber);
  std::ranges::for_each(program.outputs, renumber);
  if (const int64_t inputs = std::ssize(program.inputs); SymInt(value) < inputs) {
    program.inputs.erase(program.inputs.begin() + SymInt(value));
  } else {
    program.steps.erase(program.steps.begin() + (SymInt(value) - inputs));
  }
  return program;
}

std::string name_of(const Program& program, size_t value) {
  return value < program.inputs.size() ? absl::StrCat("x[", value, "]") : absl::StrCat("v", value);
}

std::string substitute(const Program& program, const Step& step, const std::string& word) {
  if (word == "list") return absl::StrCat("{", absl::StrJoin(step.integers, ", "), "}");
  if (word == "n") return absl::StrCat(step.number);
  if (word.size() != 1) return word;
  if (word >= "a" && word <= "c") return name_of(program, step.operands[word[0] - 'a']);
  if (word >= "i" && word <= "l") return absl::StrCat(step.integers[word[0] - 'i']);
  return word;
}

std::string source_of(const Program& program, const Step& step) {
  std::string source;
  std::string word;
  for (const char c : step.op->text + ";") {
    if (absl::ascii_isalnum(c) || c == '_') {
      word += c;
    } else {
      source += substitute(program, step, std::exchange(word, "")) + c;
    }
  }
  return source;
}

}  // namespace

Program random_program(Random& random) {
  Program program = {.inputs = random_inputs(random)};
  Rehearsal rehearsal(program.inputs);
  for (const int64_t length = random.between(1, 8); std::ssize(program.steps) < length;) {
    const std::optional<Step> step = random_step(random, rehearsal.values());
    if (step && rehearsal.append(*step)) program.steps.push_back(*step);
  }
  const int64_t count = std::ssize(rehearsal.values());
  program.outputs = {static_cast<size_t>(count - 1)};
  // An earlier value shows the writes that reached it through views.
  for (int more = random.pick({0, 1, 1, 2}); more > 0; --more) {
    program.outputs.push_back(random.below(count));
  }
  return program;
}

std::optional<Subject> subject_of(const Program& program) {
  Rehearsal rehearsal(program.inputs);
  for (const Step& step : program.steps) {
    if (!rehearsal.append(step)) return std::nullopt;
  }
  Subject subject = {.inputs = program.inputs, .writes_inputs = rehearsal.writes_inputs()};
  for (const size_t i : program.outputs) subject.outputs.push_back(rehearsal.values()[i].shape());
  subject.function = [program](const Values& inputs) {
    Values values = inputs;
    for (const Step& step : program.steps) values.push_back(run(step, values));
    Values outputs;
    for (const size_t i : program.outputs) outputs.push_back(values[i]);
    return outputs;
  };
  return subject;
}

std::vector<Program> simpler_programs(const Program& program) {
  std::vector<Program> all;
  const size_t inputs = program.inputs.size();
  for (int64_t i = 0; i < std::ssize(program.outputs) && program.outputs.size() > 1; ++i) {
    std::vector<size_t>& outputs = all.emplace_back(program).outputs;
    outputs.erase(outputs.begin() + i);
  }
  for (size_t value = inputs + program.steps.size(); value-- > 0;) {
    for (size_t other = 0; other < std::max(value, inputs); ++other) {
      if (other != value) all.push_back(without_value(program, value, other));
    }
  }
  for (size_t i = 0; i < inputs; ++i) {
    for (int64_t d = 0; d < std::ssize(program.inputs[i]); ++d) {
      Shape& shape = all.emplace_back(program).inputs[i];
      shape.erase(shape.begin() + d);
      if (program.inputs[i][d] > 2) all.emplace_back(program).inputs[i][d] = 2;
    }
  }
  return all;
}

std::string source_of(const Program& program) {
  std::string source = "[](const Values& x) {\n";
  size_t value = program.inputs.size();
  for (const Step& step : program.steps) {
    absl::StrAppend(&source, "  const Tensor v", value++, " = ", source_of(program, step), "\n");
  }
  std::vector<std::string> outputs;
  outputs.reserve(program.outputs.size());
  for (const size_t i : program.outputs) outputs.push_back(name_of(program, i));
  return absl::StrCat(source, "  return Values{", absl::StrJoin(outputs, ", "), "};\n}");
}

}  // namespace lamina::property
