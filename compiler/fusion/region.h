// Region: a loop or a branch as one function of the IR, at any size of carry.
//
// The function holds the loops and branches, nested ones included, and works out where each buffer
// is at each step. It leaves that address in a table in its scratch memory, and calls the step's
// kernel. Carries are never copied from one step to the next. Each is updated in place, or trades
// buffers with a spare one, or takes over the buffer of another as the older level of a leapfrog
// scheme does.
#pragma once

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal::fusion {

struct Region {
  // What kCall means, by its immediate.
  struct Call {
    enum Kind : uint8_t {
      kStep,  // Runs `step`, whose schedule's buffers are listed in the table from `table` on.
      kCopy,  // Copies `bytes` to the table's first address from its second, unless they are equal.
      kTest,  // Gives the bool at the table's first address.
      kFetch,  // May bring the `bytes` at the table's first address into the cache.
    };
    Kind kind;
    const Schedule* schedule = nullptr;
    const Step* step = nullptr;
    int64_t table = 0;
    SymInt bytes = 0;
  };

  // `step` has a ControlPlan, and must outlive the region. Its symbols must be in scope.
  explicit Region(const Step& step);

  // It returns 0, or kFailed as soon as a step fails.
  ir::Function function;
  // Their buffers are those of the step's own schedule.
  std::vector<ir::Argument> arguments;
  std::vector<Tensor> constants;
  std::vector<Call> calls;
  // In addresses.
  int64_t table_size = 2;
  SymInt workspace_bytes = 0;
};

}  // namespace lamina::internal::fusion
