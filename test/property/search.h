// Looks for faults in random programs under random stacks of transforms.
#pragma once

#include <array>
#include <functional>
#include <iosfwd>
#include <string>

#include "lamina/test/property/check.h"
#include "lamina/test/property/program.h"

namespace lamina::property {

constexpr int kDeepestStack = 4;

struct Experiment {
  Program program;
  Stack stack;
  uint64_t seed = 0;
};

Experiment random_experiment(uint64_t seed);

// Simplifies for as long as `fails` holds. It is only asked about programs that can run.
Experiment shrink(Experiment experiment, const std::function<bool(const Experiment&)>& fails);

// The body of a test.
std::string source_of(const Experiment& experiment);

struct Tally {
  int64_t programs = 0;
  int64_t failures = 0;
  int64_t unsettled = 0;
  // How many programs ran under one, two, ... transforms.
  std::array<int64_t, kDeepestStack> by_depth = {};
};

// Runs the experiments of `count` seeds from `first`, or stops at `most_failures`. Each failure is
// shrunk and printed.
Tally search(uint64_t first, int64_t count, int64_t most_failures, std::ostream& out);

}  // namespace lamina::property
