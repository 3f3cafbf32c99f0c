#include "lamina/autograd/backward.h"

#include <queue>

#include "lamina/core/base/hash_map.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/lists.h"
#include "lamina/transforms/levels/tape.h"

namespace lamina::internal {
namespace {

// A view of a saved value, with the history that it had when it was saved.
Tensor tracked_again(const Tensor& value, const HistorySource& source) {
  if (!source || is_placeholder(value) || !has_derivative(value.dtype())) return value;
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
  // The latest step comes out first, and so all the uses of a step come out together.
  std::priority_queue<std::pair<uint64_t, const HistorySource*>> pending;
  const auto meet = [&](const HistorySource& source) {
    if (source) pending.emplace(source.step->order, &source);
  };
  for (const HistorySource& root : roots_) meet(root);
  while (!pending.empty()) {
    const auto [order, source] = pending.top();
    pending.pop();
    if (!orders_.empty() && orders_.back() == order) continue;
    orders_.push_back(order);
    visits_.push_back({source->step});
    for (const HistoryStep::Input& input : source->step->inputs) meet(input.source);
  }
  std::ranges::reverse(visits_);
  std::ranges::reverse(orders_);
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

const Tangent* BackwardPass::tangent_of(const HistorySource& source) {
  if (!source) return nullptr;
  const TangentList& all = visit_of(source).tangents;
  return source.output < all.size() && all[source.output].value.defined() ? &all[source.output]
                                                                          : nullptr;
}

void BackwardPass::apply_rule(Visit& visit, bool create_graph) {
  const HistoryStep& step = *visit.step;
  absl::InlinedVector<const Tangent*, 4> tangents;
  for (const HistoryStep::Input& input : step.inputs) tangents.push_back(tangent_of(input.source));
  if (std::count(tangents.begin(), tangents.end(), nullptr) == std::ssize(tangents)) return;
  TensorList values(step.inputs.size());
  OperandList operands;
  for (size_t i = 0; i < values.size(); ++i) {
    const HistoryStep::Input& input = step.inputs[i];
    values[i] = create_graph ? tracked_again(input.value, input.source) : input.value;
    operands.push_back(input.value.defined() ? Operand(values[i]) : Operand(input.number));
  }
  TensorList outputs(step.outputs.begin(), step.outputs.end());
  for (size_t i = 0; create_graph && i < outputs.size(); ++i)
    outputs[i] = tracked_again(outputs[i], {visit.step, i});
  visit.tangents =
      differentiate({*step.primitive, operands, step.attributes.get()}, outputs, tangents,
                    /*recorded=*/true);
}

void BackwardPass::plan(const std::vector<HistorySource>& targets) {
  for (const HistorySource& target : targets) visit_of(target).is_target = true;
  for (Visit& visit : visits_) {
    for (const HistoryStep::Input& input : visit.step->inputs) visit.runs |= wants(input.source);
    if (!visit.runs || !visit.step->spent) continue;
    fail(
        op_, ": an earlier backward pass has freed what ", visit.step->primitive->name,
        " saved for its derivative.\n"
        "  Pass {.retain_graph = true} to that pass, or detach() what one step hands to the next.");
  }
  for (const HistorySource& root : roots_) visit_of(root).is_needed = true;
  for (auto visit = visits_.rbegin(); visit != visits_.rend(); ++visit) {
    visit->is_needed = visit->is_needed && visit->runs && !is_constant(*visit->step->primitive);
    for (const HistoryStep::Input& input : visit->step->inputs) {
      if (input.source && visit->is_needed) visit_of(input.source).is_needed = true;
    }
  }
}

std::vector<Tensor> BackwardPass::run(Tensors cotangents, const std::vector<HistorySource>& targets,
                                      bool retain_graph, bool create_graph) {
  plan(targets);
  TypeList types;
  HashMap<const HistoryStep*, std::vector<size_t>> targets_at;
  for (const HistorySource& target : targets) {
    targets_at[target.step.get()].push_back(types.size());
    types.push_back(target.step->outputs[target.output].type());
  }
  // Adding a tape input to each target's tangent makes that input's cotangent the target's.
  const auto all_rules = [&](Tensors inputs) {
    const RuleScope pure("the backward pass");
    for (Visit& visit : visits_) {
      if (visit.is_needed) apply_rule(visit, create_graph);
      if (visit.runs && !retain_graph) drop_values(*visit.step);
      if (!visit.is_target) continue;
      visit.tangents.resize(visit.step->outputs.size());
      for (const size_t i : targets_at.at(visit.step.get())) {
        Tangent& tangent = visit.tangents[targets[i].output];
        tangent = {add_tangents(tangent.value, inputs[i]), tangent.steep};
      }
    }
    TensorList of_roots;
    for (const HistorySource& root : roots_) {
      const Tangent* tangent = tangent_of(root);
      if (tangent != nullptr) check_known(tangent->value);
      of_roots.push_back(tangent != nullptr ? tangent->value : Tensor());
    }
    for (Visit& visit : visits_) visit.tangents.clear();
    return of_roots;
  };
  Recorded recorded = record_linear(types, all_rules, /*may_write=*/false);

  // Detach unless `create_graph`: cotangents and a custom rule's captures may require grad.
  const auto settled = [&](Tensor x) {
    return !create_graph && is_tracked(x) ? dispatch(kDetach, {x}) : std::move(x);
  };
  TensorList seeds;
  for (const Tensor& cotangent : cotangents) seeds.push_back(settled(cotangent));
  std::vector<Tensor> results;
  for (Tensor& total : pull_back(recorded.tape, std::move(recorded.saved), seeds)) {
    results.push_back(total.defined() ? std::move(total) : zeros_of(types[results.size()]));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = independent(settled(std::move(results[i])));
    // A constant gradient has a derivative too, which is zero.
    if (const Dense* dense = as_dense(results[i]); create_graph && dense && !dense->is_tracked())
      start_history(*dense, record_linear_step(kDetach, targets[i], dense->type, dense->type));
  }
  return results;
}

}  // namespace lamina::internal
