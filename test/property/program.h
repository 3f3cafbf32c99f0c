// Random straight-line programs over float64 tensors, with views and writes.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lamina/test/property/ops.h"
#include "lamina/test/property/stack.h"

namespace lamina::property {

// Values are numbered: the inputs first, and then each step's result.
struct Step {
  const Op* op = nullptr;
  std::array<size_t, 3> operands = {};
  Dims integers;
  double number = 0;
};

struct Program {
  Shapes inputs;
  std::vector<Step> steps;
  std::vector<size_t> outputs;
};

Program random_program(Random& random);

// Nothing if the program throws eagerly, if its values grow too large for finite differences, or if
// its meaning depends on its inputs' strides.
std::optional<Subject> subject_of(const Program& program);

// Each has one step, output or input fewer, or a smaller input. Not all of them can run.
std::vector<Program> simpler_programs(const Program& program);

// A C++ lambda from Values to Values.
std::string source_of(const Program& program);

}  // namespace lamina::property
