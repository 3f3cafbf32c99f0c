// A trial is one function, a case's program or a derivative of it, with what it must give. Each
// check runs it in one way, and throws Failure or whatever the function threw if it does not pass.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/test/conformance/case.h"
#include "lamina/test/conformance/compare.h"
#include "lamina/test/conformance/derivatives.h"
#include "lamina/test/conformance/program.h"

namespace lamina::conformance {

struct ExpectedError {
  // As the eager run gives it.
  std::string first_line;
  bool depends_on_data = false;
};

// What became of a symbolic graph's calls at other sizes, among those that run eagerly.
struct Replays {
  int served = 0;
  // The first line of each refusal.
  std::vector<std::string> refused;
};

struct Trial {
  ListFunction function;
  // The case's own inputs, and then others like them.
  std::vector<Values> examples;
  // Inputs of other sizes.
  std::vector<Values> resized;
  // Where to note the calls on those, if anywhere.
  Replays* replays = nullptr;
  // For the first example.
  Values expected;
  std::optional<ExpectedError> error;
  std::optional<DataDependence> data_dependence;
  // How far `expected` may itself be from the truth, relative to the scale.
  double answer_error = 0;
  Scale scale = Scale::kTensor;
};

std::string first_line(const std::exception& error);

void check_eager(const Trial& trial);
void check_functionalize(const Trial& trial);
void check_real_trace(const Trial& trial);
void check_fake_trace(const Trial& trial);
void check_symbolic_trace(const Trial& trial);
void check_compile(const Trial& trial);
void check_fake(const Trial& trial);
void check_vmap(const Trial& trial);

}  // namespace lamina::conformance
