#include "lamina/compiler/fusion/overwrite.h"

#include <numeric>

#include "lamina/compiler/fusion/memory_plan.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

// In elements. A smaller carry stays in the cache even if it takes turns between two buffers.
constexpr double kSmallestOverwritten = 2048;
// A kernel that overwrites an input runs only in its exact form. Up to this many instructions,
// memory is slower than that form's extra tests.
constexpr size_t kLargestExactBody = 400;

bool can_run_exactly(const ir::Function& body) {
  return std::ranges::none_of(body, [&](const ir::Instruction& instruction) {
    const ir::Op op = instruction.op;
    const bool has_test = op == ir::Op::kScale || op == ir::Op::kScaleAdd || op == ir::Op::kChain ||
                          op == ir::Op::kChainAdd;
    return op == ir::Op::kRare || (has_test && body.size() > kLargestExactBody);
  });
}

class Overwriter {
 public:
  Overwriter(Schedule& schedule, const FlowOptions& options)
      : schedule_(schedule),
        options_(options),
        liveness_(liveness_of(schedule)),
        is_writable_(schedule.buffers.size()),
        roots_(schedule.buffers.size()) {
    std::iota(roots_.begin(), roots_.end(), 0);
    for (size_t b = 0; b < roots_.size(); ++b) {
      const Buffer& buffer = schedule.buffers[b];
      is_writable_[b] = buffer.home == Buffer::kSource && !options.donated.empty() &&
                        options.donated[buffer.position];
    }
  }

  void run() {
    std::vector<Step> steps;
    for (size_t s = 0; s < schedule_.steps.size(); ++s) {
      Step& step = schedule_.steps[s];
      const bool keeps = step.keeps_operands();
      for (size_t k = step.control != nullptr ? step.control->control.carried : 0;
           keeps && k < step.inputs.size(); ++k)
        is_writable_[step.inputs[k].buffer] = false;
      if (step.updates) {
        // Only the CPU's prebuilt kernels leave their base alone if it is their output.
        const bool is_in_place = options_.device == Device::cpu() && try_replacing(s, 0, {0});
        if (!is_in_place && step.kernel) steps.push_back(copy_of_base(step));
      } else if (step.control != nullptr) {
        for (size_t i = 0; i < step.outputs.size(); ++i)
          try_replacing(s, i, step.control->may_replace[i]);
      } else if (step.kernel && options_.carried && options_.device == Device::cpu()) {
        overwrite_carry(s);
      }
      for (const BufferView& output : step.outputs)
        is_writable_[output.buffer] = !step.is_prebuilt() || step.term.primitive->run == nullptr;
      steps.push_back(std::move(step));
    }
    schedule_.steps = std::move(steps);
    rename();
  }

 private:
  bool is_free(int buffer, size_t step) const {
    return is_writable_[buffer] && liveness_.dies_at(buffer, step);
  }

  void replace(int input, int output) {
    is_writable_[input] = false;
    Buffer& root = schedule_.buffers[roots_[output] = roots_[input]];
    Buffer& own = schedule_.buffers[output];
    if (root.home != Buffer::kSource && own.home == Buffer::kTensor) root = own;
    own.home = Buffer::kArena;
  }

  // Gives the output the buffer of one of `operands`, if the step reads that through no other
  // operand.
  bool try_replacing(size_t s, size_t output, const std::vector<size_t>& operands) {
    const Step& step = schedule_.steps[s];
    for (const size_t k : operands) {
      const int buffer = step.inputs[k].buffer;
      const auto is_same = [&](size_t other) {
        return step.inputs[other].buffer == buffer && schedule_.fills_buffer(step.inputs[other]);
      };
      if (!is_free(buffer, s) || std::ranges::count(step.inputs, buffer, &BufferView::buffer) !=
                                     std::ranges::count_if(operands, is_same))
        continue;
      replace(buffer, step.outputs[output].buffer);
      return true;
    }
    return false;
  }

  static Step copy_of_base(Step& update) {
    Step copy = {.term = {&kClone, {}, {{0}}},
                 .inputs = {update.inputs[0]},
                 .outputs = update.outputs,
                 .reason = "an update needs a copy of a value that it may not change"};
    update.inputs[0] = update.outputs[0];
    return copy;
  }

  // An output that is the next value of a carry takes that carry's own buffer if it can.
  void overwrite_carry(size_t s) {
    Step& step = schedule_.steps[s];
    ir::Nest& nest = step.kernel.value().nest;
    if (hinted_count(nest.extents) < kSmallestOverwritten || !can_run_exactly(nest.body)) return;
    for (const bool own_only : {true, false}) {
      for (const BufferView& output : step.outputs) {
        const auto place = static_cast<size_t>(
            std::ranges::find(schedule_.results, output.buffer, &BufferView::buffer) -
            schedule_.results.begin());
        // What a step gives out is written straight to its place among all the steps' results.
        if (place >= options_.carried && place < schedule_.results.size()) continue;
        for (const BufferView& input : step.inputs) {
          const Buffer& root = schedule_.buffers[roots_[input.buffer]];
          if (roots_[output.buffer] != output.buffer || root.home != Buffer::kSource ||
              !is_free(input.buffer, s) || (own_only && std::cmp_not_equal(root.position, place)) ||
              input.type.dtype != output.type.dtype ||
              !identical(bytes_of(root.type), bytes_of(output.type))) {
            continue;
          }
          const auto argument_of = [&](int buffer) {
            const auto is_it = [&](const ir::Argument& a) {
              return a.role == ir::Argument::kBuffer && a.id == buffer;
            };
            return static_cast<int>(std::ranges::find_if(nest.arguments, is_it) -
                                    nest.arguments.begin());
          };
          const int written = argument_of(output.buffer);
          if (written < std::ssize(nest.arguments) &&
              nest.overwrite(argument_of(input.buffer), written))
            replace(input.buffer, output.buffer);
        }
      }
    }
  }

  void rename() {
    const auto rename_all = [&](std::vector<BufferView>& views) {
      for (BufferView& view : views) {
        if (view.buffer != kNone) view.buffer = roots_[view.buffer];
      }
    };
    rename_all(schedule_.results);
    for (Step& step : schedule_.steps) {
      rename_all(step.inputs);
      rename_all(step.outputs);
      if (!step.kernel) continue;
      for (ir::Argument& argument : step.kernel->nest.arguments) {
        if (argument.role == ir::Argument::kBuffer) argument.id = roots_[argument.id];
      }
    }
  }

  Schedule& schedule_;
  const FlowOptions& options_;
  const Liveness liveness_;
  // By buffer: whether its memory may be changed once it is dead, and the buffer that it has
  // become.
  std::vector<bool> is_writable_;
  std::vector<int> roots_;
};

}  // namespace

void overwrite_dead_buffers(Schedule& schedule, const FlowOptions& options) {
  Overwriter(schedule, options).run();
}

}  // namespace lamina::internal::fusion
