// The forward half of eager autograd: turning calls on tracked tensors into steps.
#include "lamina/dispatch/recorder.h"

#include "lamina/autograd/history.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

Reads reads_of(const Primitive& primitive) {
  const auto jvp = primitive.jvp;
  return jvp == nullptr || jvp == linear_jvp || jvp == zero_jvp ? Reads::kNothing
                                                                : primitive.derivative_reads;
}

// The step keeps the operands, and is not linearised until the backward pass. Running a derivative
// rule on tracked tensors now would record the rule's own ops, and so on without end.
std::shared_ptr<HistoryStep> step_for(const Call& call, Reads reads) {
  absl::InlinedVector<HistoryStep::Input, 2> inputs;
  for (const Operand& operand : call.operands) {
    inputs.push_back(operand.is_tensor()
                         ? HistoryStep::Input{source_of(*as_dense(operand.tensor()))}
                         : HistoryStep::Input{.number = operand.number()});
  }
  std::shared_ptr<HistoryStep> step = HistoryStep::make(&call.primitive, call.attributes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!call.operands[i].is_tensor()) continue;
    const bool read = reads == Reads::kEverything ||
                      (reads == Reads::kOtherFactor && inputs[1 - i].source.step != nullptr);
    inputs[i].value = read ? as_dense(call.x(i))->snapshot() : placeholder(call.x(i).type());
    step->holds_values |= read;
  }
  step->inputs = std::move(inputs);
  return step;
}

// Runs an opaque op on untracked operands, and sets `tracked` for the outputs with a derivative.
TensorList run_opaque(const Call& call, const HistoryStep& step, Flags& tracked) {
  OperandList operands;
  Flags moving;
  for (const HistoryStep::Input& input : step.inputs) {
    operands.emplace_back(input.value);
    moving.push_back(static_cast<bool>(input.source));
  }
  TensorList outputs = call.primitive.run({call.primitive, operands, call.attributes});
  const Opaque& op = *as_opaque(call.primitive, call.attributes);
  tracked = op.reached(moving, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    tracked[i] = tracked[i] || op.hides(i);
    if (!is_tracked(outputs[i])) continue;
    fail("a custom function captured a tensor that requires grad, which its rules cannot see.\n",
         "  Pass the tensor as an argument, or detach() it.");
  }
  return outputs;
}

TensorList process(const Call& call) {
  if (&call.primitive == &kDetach) {
    TensorList outputs = run_kernel(call);
    cut_history(*as_dense(outputs[0]));
    return outputs;
  }
  const Reads reads = reads_of(call.primitive);
  const std::shared_ptr<HistoryStep> step = step_for(call, reads);
  Flags tracked;
  TensorList outputs = as_opaque(call.primitive, call.attributes) != nullptr
                           ? run_opaque(call, *step, tracked)
                           : run_kernel(call);
  tracked.resize(outputs.size(), true);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Dense& output = *as_dense(outputs[i]);
    step->outputs.push_back(reads == Reads::kEverything ? output.snapshot()
                                                        : placeholder(output.type));
    if (!tracked[i] || !has_derivative(output.dtype())) continue;
    if (output.is_tracked()) {
      set_view_source(output, {step, i});
    } else {
      start_history(output, {step, i});
    }
  }
  return outputs;
}

Tensor tracked_snapshot(const Dense& x) {
  Tensor copy = x.snapshot();
  start_history(*as_dense(copy), source_of(x));
  return copy;
}

void share_history(const Dense& view, const Dense& value) {
  set_view_source(view, source_of(value));
}

constexpr Recorder kRecorder = {process,        tracked_snapshot, share_history,
                                derive_history, cut_history,      record_write};

[[gnu::constructor(101)]] void install_recorder() { recorder = &kRecorder; }

}  // namespace
}  // namespace lamina::internal
