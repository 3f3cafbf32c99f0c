#include "lamina/transforms/backward.h"

#include <algorithm>

#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing.h"
#include "lamina/ops/rules.h"
#include "lamina/transforms/lists.h"
#include "lamina/transforms/tape.h"

namespace lamina::internal {
namespace {

// A saved value as the tracked tensor that it once was.
Tensor tracked_again(const Tensor& value, const HistorySource& source) {
  if (!source || is_placeholder(value) || !value.is_floating_point()) return value;
  const Dense& dense = *as_dense(value);
  Tensor view = dense.view(dense.type, dense.layout);
  start_history(*as_dense(view), source);
  return view;
}

void drop_values(HistoryStep& step) {
  if (!step.holds_values) return;
  step.spent = true;
  for (HistoryStep::Input& input : step.inputs) input.value = {};
  for (Tensor& output : step.outputs) output = placeholder(output.type());
}

}  // namespace

BackwardPass::BackwardPass(const char* op, std::vector<HistorySource> roots)
    : op_(op), roots_(std::move(roots)) {
  const auto meet = [&](const HistorySource& source) {
    if (source && places_.emplace(source.step.get(), 0).second) visits_.push_back({source.step});
  };
  for (const HistorySource& root : roots_) meet(root);
  for (size_t i = 0; i < visits_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    for (const HistoryStep::Input& input : visits_[i].step->inputs) meet(input.source);
  }
  std::sort(visits_.begin(), visits_.end(),
            [](const Visit& a, const Visit& b) { return a.step->order < b.step->order; });
  for (size_t i = 0; i < visits_.size(); ++i) places_[visits_[i].step.get()] = i;
}

std::vector<std::pair<HistorySource, std::shared_ptr<Gradient>>> BackwardPass::sinks() const {
  std::vector<std::pair<HistorySource, std::shared_ptr<Gradient>>> found;
  for (const Visit& visit : visits_) {
    for (const auto& [output, sink] : visit.step->sinks) {
      if (auto gradient = sink.lock())
        found.emplace_back(HistorySource{visit.step, output}, gradient);
    }
  }
  return found;
}

bool BackwardPass::wants(const HistorySource& source) {
  return source && (visit_of(source).is_target || visit_of(source).runs);
}

void BackwardPass::add(const HistorySource& source, Tensor cotangent) {
  TensorList& totals = visit_of(source).cotangents;
  totals.resize(source.step->outputs.size());
  accumulate(totals[source.output], std::move(cotangent));
}

void BackwardPass::pull(Visit& visit, bool create_graph) {
  const HistoryStep& step = *visit.step;
  if (step.primitive->jvp == nullptr || step.primitive->jvp == zero_jvp) return;
  const DerivativeOf named(step.primitive->name);
  TensorList values(step.inputs.size());
  OperandList operands;
  Flags moving;
  for (size_t i = 0; i < values.size(); ++i) {
    const HistoryStep::Input& input = step.inputs[i];
    values[i] = create_graph ? tracked_again(input.value, input.source) : input.value;
    operands.push_back(input.value.defined() ? Operand(values[i]) : Operand(input.number));
    moving.push_back(wants(input.source));
  }
  TensorList outputs(step.outputs.begin(), step.outputs.end());
  for (size_t i = 0; create_graph && i < outputs.size(); ++i)
    outputs[i] = tracked_again(outputs[i], {visit.step, i});

  TensorList results =
      pull_back_call({*step.primitive, operands, step.attributes.get()}, outputs, moving,
                     visit.is_target ? visit.cotangents : std::move(visit.cotangents));
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) add(step.inputs[i].source, std::move(results[i]));
  }
}

std::vector<Tensor> BackwardPass::run(Tensors cotangents, const std::vector<HistorySource>& targets,
                                      bool retain_graph, bool create_graph) {
  for (const HistorySource& target : targets) visit_of(target).is_target = true;
  for (Visit& visit : visits_) {
    for (const HistoryStep::Input& input : visit.step->inputs) visit.runs |= wants(input.source);
    if (!visit.runs || !visit.step->spent) continue;
    fail(
        op_, ": an earlier backward pass has freed what ", visit.step->primitive->name,
        " saved for its derivative.\n"
        "  Pass {.retain_graph = true} to that pass, or detach() what one step hands to the next.");
  }
  // A cotangent may require grad, and so may what a custom rule captured.
  const auto settled = [&](Tensor x) {
    return !create_graph && is_tracked(x) ? dispatch(kDetach, {x}) : std::move(x);
  };
  for (size_t i = 0; i < roots_.size(); ++i) add(roots_[i], snapshot(settled(cotangents[i])));
  for (auto visit = visits_.rbegin(); visit != visits_.rend(); ++visit) {
    if (!visit->runs) continue;
    if (!visit->cotangents.empty()) pull(*visit, create_graph);
    if (!retain_graph) drop_values(*visit->step);
  }

  std::vector<Tensor> results;
  for (const HistorySource& target : targets) {
    TensorList& totals = visit_of(target).cotangents;
    totals.resize(target.step->outputs.size());
    const Tensor& total = totals[target.output];
    results.push_back(total.defined() ? total
                                      : zeros_of(target.step->outputs[target.output].type()));
  }
  for (const HistorySource& target : targets) visit_of(target).cotangents.clear();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = independent(settled(std::move(results[i])));
    // A constant gradient has a derivative too, which is zero.
    if (const Dense* dense = as_dense(results[i]); create_graph && dense && !dense->is_tracked())
      start_history(*dense, record_linear_step(kDetach, targets[i], dense->type, dense->type));
  }
  return results;
}

}  // namespace lamina::internal
