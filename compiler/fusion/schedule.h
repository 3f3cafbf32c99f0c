// Schedule: a graph as a list of steps on buffers. It is what a plan runs, and what is exported.
#pragma once

#include "lamina/compiler/fusion/flow.h"
#include "lamina/compiler/fusion/kernel.h"

namespace lamina::internal::fusion {

struct Buffer {
  enum Home : uint8_t {
    kSource,
    kConstant,
    kArena,   // In one block that the call takes for all its temporaries of fixed size.
    kTensor,  // A tensor of its own: a result, one of symbolic size, or one that other code sees.
  };

  Home home;
  // That of the tensor to make for it.
  TensorType type;
  // Its place among the sources, or its first byte in the arena.
  int64_t position = 0;
  Tensor constant;
};

// A tensor in a buffer.
struct Region {
  int buffer = kNone;
  TensorType type;
  Layout layout;
  // Whether it is the buffer's own tensor.
  bool whole = false;
};

struct Step {
  // The op, if the step is not a fused kernel. Its data are not those of the schedule.
  Term term;
  std::optional<FusedKernel> kernel;
  // What it reads. For an op there is one for each input, and a number's has no buffer.
  std::vector<Region> inputs;
  std::vector<Region> outputs;
  // The buffers that no later step needs.
  std::vector<int> dying;
};

struct Schedule {
  // `graph` is simplified, its tensors are on one device, and its symbols are in scope. It must
  // outlive the schedule. With no target, nothing is fused.
  Schedule(const Graph& graph, FlowOptions options, std::optional<ir::Target> target);

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Region> results;
  int64_t arena_bytes = 0;
};

// A line for each step.
std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

}  // namespace lamina::internal::fusion
