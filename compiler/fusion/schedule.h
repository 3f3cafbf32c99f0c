// Schedule: a graph as a list of steps on buffers. It is what a plan runs, and what is exported.
#pragma once

#include "lamina/compiler/fusion/flow.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/transforms/levels/opaque.h"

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
struct BufferView {
  int buffer = kNone;
  TensorType type;
  Layout layout;
  // Whether it is the buffer's own tensor.
  bool whole = false;
};

struct ControlPlan;

// A fused kernel, a loop or a branch, or else an op on its prebuilt kernel.
struct Step {
  bool is_prebuilt() const { return !kernel && control == nullptr; }
  // Whether it runs the user's code, which may keep its operands or give views of them.
  bool keeps_operands() const;

  // The op, if the step is not a fused kernel. Its data are not those of the schedule.
  Term term;
  std::optional<FusedKernel> kernel;
  std::shared_ptr<ControlPlan> control;
  // What it reads. For an op there is one for each input, and a number's has no buffer.
  std::vector<BufferView> inputs;
  // An output's buffer may be that of an input, which the step then changes in place.
  std::vector<BufferView> outputs;
  // Whether it changes some elements of its first input, and leaves the rest. A kernel that does
  // needs to find them in its output already.
  bool updates = false;
  // For an op: why it is not fused.
  const char* reason = nullptr;
  // The buffers that no later step needs.
  std::vector<int> dying;
};

struct Schedule {
  // `graph` is simplified, its tensors are on one device, and its symbols are in scope. It must
  // outlive the schedule. With no target, nothing is fused. Its kernels are not lowered.
  Schedule(const Graph& graph, FlowOptions options, std::optional<ir::Target> target);

  // Whether the view is all of its buffer, packed.
  bool fills_buffer(const BufferView& view) const;
  // The place among the sources of the buffer that the view fills, or kNone.
  int source_of(const BufferView& view) const;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<BufferView> results;
  int64_t arena_bytes = 0;
  // About how many instructions a run takes, if each loop in it takes one step.
  double time = 0;
};

// A cond, scan, while_loop or checkpoint, with a schedule for each of its bodies.
struct ControlPlan {
  Control control;
  std::vector<Schedule> bodies;
  // For each tensor of a carry: whether a step only ever points it at an entry or a capture, so
  // that it needs no memory of its own.
  std::vector<bool> borrowed;
  // For each output: the operands that it may be the memory of, if nothing else needs that.
  std::vector<std::vector<size_t>> may_replace;
};

// A schedule whose kernels all have their code.
Schedule lowered_schedule(const Graph& graph, const FlowOptions& options,
                          std::optional<ir::Target> target);

SymInt bytes_of(const TensorType& type);

// Calls `visit` with each step, those of the bodies of loops and branches included.
void for_each_step(const Schedule& schedule, absl::FunctionRef<void(const Step&)> visit);

}  // namespace lamina::internal::fusion
