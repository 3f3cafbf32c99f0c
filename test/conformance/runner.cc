#include "lamina/test/conformance/runner.h"

#include <algorithm>
#include <istream>
#include <ostream>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/test/conformance/expected_differences.h"
#include "lamina/test/conformance/exported.h"
#include "lamina/test/conformance/inputs.h"
#include "lamina/test/conformance/trial.h"

namespace lamina::conformance {
namespace {

struct Quantity {
  const char* name;
  // Null for the program's own value.
  ListFunction (*derive)(const ListFunction&, DType);
  std::optional<Values> Case::*answer;
  // Eager autograd works outside the transforms only.
  bool eager_only = false;
};

constexpr Quantity kQuantities[] = {
    {"", nullptr, &Case::value},
    {"jvp", jvp_of, &Case::jvp},
    {"vjp", vjp_of, &Case::vjp},
    {"hvp", forward_over_reverse, &Case::hvp},
    {"hvp_reverse", reverse_over_forward, &Case::hvp},
    {"backward", backward_of, &Case::vjp, true},
    {"backward_twice", backward_twice, &Case::hvp, true},
};

struct Way {
  const char* name;
  void (*check)(const Trial&);
};

constexpr Way kWays[] = {
    {"eager", check_eager},
    {"functionalize", check_functionalize},
    {"make_fx", check_real_trace},
    {"make_fx_fake", check_fake_trace},
    {"make_fx_symbolic", check_symbolic_trace},
    {"compile", check_compile},
    {"fake", check_fake},
    {"vmap", check_vmap},
};

std::string mode_name(const Way& way, const Quantity& quantity) {
  return quantity.derive == nullptr ? way.name : absl::StrCat(way.name, ".", quantity.name);
}

bool names(const std::string& word, const std::string& mode) {
  const std::vector<std::string> parts = absl::StrSplit(mode, '.');
  return word == mode || absl::c_linear_search(parts, word);
}

ExpectedError eager_error(const Program& program, const Values& inputs) {
  try {
    program(fresh(inputs));
  } catch (const Error& error) {
    return {first_line(error), error_depends_on_data(program, inputs)};
  }
  throw Failure("did not throw");
}

// What the trials of all quantities share.
Trial prepare(const Case& test, const Program& program) {
  Trial trial = {.function = std::cref(program), .examples = {test.inputs}};
  if (test.error) {
    trial.error = eager_error(program, test.inputs);
  } else {
    trial.data_dependence = program.data_dependence(fresh(test.inputs));
    trial.resized = resized(test.inputs);
  }
  for (const int seed : {1, 2}) trial.examples.push_back(varied(program, test.inputs, seed));
  return trial;
}

// An error must come through the differentiating levels whatever the operands' precision.
DType variable_dtype(const Case& test) {
  for (const Tensor& input : test.inputs) {
    if (test.error && input.is_floating_point()) return input.dtype();
  }
  return DType::kFloat64;
}

// An element-wise op with one operand has no terms that could cancel.
bool is_one_real_function(const Case& test) {
  static const std::vector<Op> kElementwise = elementwise_ops();
  return test.steps.size() == 1 && test.inputs.size() == 1 &&
         absl::c_any_of(kElementwise, [&](const Op& op) { return op.name() == test.steps[0].op; });
}

void move_to(Device device, Case& test) {
  // An op on numbers alone gives a CPU tensor.
  if (test.inputs.empty()) return;
  const auto move = [&](Values& tensors) {
    for (Tensor& x : tensors) x = x.to(device);
  };
  move(test.inputs);
  for (std::optional<Values>* answer : {&test.value, &test.jvp, &test.vjp, &test.hvp}) {
    if (*answer) move(**answer);
  }
}

}  // namespace

std::vector<std::string> mode_names() {
  std::vector<std::string> all;
  for (const Quantity& quantity : kQuantities) {
    for (const Way& way : kWays) {
      if (!quantity.eager_only || way.check == check_eager) all.push_back(mode_name(way, quantity));
    }
  }
  return all;
}

Runner::Runner(std::ostream& out, const std::vector<std::string>& modes, std::string filter,
               bool shows_guards)
    : out_(out), filter_(std::move(filter)), shows_guards_(shows_guards) {
  const std::vector<std::string> all = mode_names();
  if (modes.empty()) modes_ = all;
  for (const std::string& word : modes) {
    const size_t before = modes_.size();
    absl::c_copy_if(all, std::back_inserter(modes_),
                    [&](const std::string& mode) { return names(word, mode); });
    if (modes_.size() == before) {
      throw Failure(absl::StrCat("unknown mode ", word, "; there are ", absl::StrJoin(all, ", ")));
    }
  }
}

bool Runner::passes(const Case& test) {
  bool passed = true;
  const auto report = [&](const std::string& mode, const std::exception& error) {
    out_ << "FAIL " << test.id << " [" << mode << "] " << error.what() << std::endl;
    passed = false;
  };
  bool resizable = false;
  bool replayed = false;
  try {
    const Program program(test);
    const Trial shared = prepare(test, program);
    data_dependent_ += shared.data_dependence ? 1 : 0;
    for (const Quantity& quantity : kQuantities) {
      const std::optional<Values>& answer = test.*quantity.answer;
      if (!answer && !test.error) continue;
      Replays replays;
      Trial trial = shared;
      trial.replays = &replays;
      trial.expected = answer.value_or(Values());
      const InexactAnswer* inexact = inexact_answer(test);
      if (inexact != nullptr)
        trial.answer_error = quantity.derive != nullptr ? inexact->derivative : inexact->value;
      if (quantity.derive != nullptr) {
        trial.function = quantity.derive(shared.function, variable_dtype(test));
      } else if (inexact == nullptr && is_one_real_function(test)) {
        trial.scale = Scale::kElement;
      }
      for (const Way& way : kWays) {
        // A derivative may not need the op's value, and a dead op may go with its error.
        const bool may_drop_op = quantity.derive != nullptr && way.check == check_compile;
        if (may_drop_op && trial.error && trial.error->depends_on_data) continue;
        const std::string mode = mode_name(way, quantity);
        try {
          if (absl::c_linear_search(modes_, mode)) way.check(trial);
        } catch (const std::exception& error) {
          report(mode, error);
        }
      }
      if (exported_every_ > 0 && total_ % exported_every_ == 0 &&
          (quantity.derive == nullptr || quantity.derive == vjp_of)) {
        try {
          ++(check_export(trial) ? exported_ : unexported_);
        } catch (const std::exception& error) {
          report(mode_name({"export", nullptr}, quantity), error);
        }
      }
      resizable = resizable || replays.served > 0 || !replays.refused.empty();
      replayed = replayed || replays.served > 0;
      served_calls_ += replays.served;
      refused_calls_ += static_cast<int>(replays.refused.size());
      for (size_t i = 0; shows_guards_ && i < replays.refused.size(); ++i) {
        out_ << "GUARD " << test.id << " ["
             << (quantity.derive == nullptr ? "value" : quantity.name) << "] " << replays.refused[i]
             << "\n";
      }
    }
  } catch (const std::exception& error) {
    report("eager", error);
  }
  resizable_ += resizable ? 1 : 0;
  replayed_ += replayed ? 1 : 0;
  return passed;
}

void Runner::run(std::istream& lines, const std::string& file_name) {
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    try {
      Case test = parse_case(line);
      if (!absl::StrContains(test.id, filter_)) continue;
      move_to(device_, test);
      if (generated_every_ > 1) internal::ir::set_jit_enabled(total_ % generated_every_ == 0);
      passed_ += passes(test) ? 1 : 0;
    } catch (const Failure& error) {
      out_ << "FAIL " << file_name << ":" << number << " " << error.what() << std::endl;
    }
    ++total_;
  }
  if (generated_every_ > 1) internal::ir::set_jit_enabled(true);
}

bool Runner::finish() const {
  if (data_dependent_ > 0) {
    out_ << "note: in " << data_dependent_
         << " of the cases a shape depends on data, so real and fake traces, "
         << "fake tensors and vmap may refuse them, with an error that names the way out\n";
  }
  if (resizable_ > 0) {
    out_ << "note: " << replayed_ << " of the " << resizable_
         << " cases that run at other sizes were replayed at some. Their symbolic graphs served "
         << served_calls_ << " such calls, and guards refused " << refused_calls_ << "\n";
  }
  if (exported_every_ > 0) {
    out_ << "note: " << exported_ << " functions passed as exported C++. " << unexported_
         << " others throw, or have an op or a dtype that export_cpp refuses\n";
  }
  out_ << "passed " << passed_ << " of " << total_ << std::endl;
  return total_ > 0 && passed_ == total_;
}

}  // namespace lamina::conformance
