#include "lamina/compiler/plan.h"

#include <algorithm>

#include "lamina/compiler/simplify.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/interpret.h"

namespace lamina::internal {

Plan::Plan(const Graph& source) : graph_(simplify(source)) {
  auto dying = last_uses(graph_);
  for (size_t n = 0; n < dying.size(); ++n) {
    const Node& node = graph_.nodes()[n];
    Step& step = steps_.emplace_back(Step{{}, std::move(dying[n])});
    for (const Value output : node.outputs()) step.types.push_back(graph_.type(output));
    draws_ |= node.primitive().draws;
  }
}

bool Plan::can_run(Tensors sources) const {
  const Level* top = level_stack.top;
  if (level_stack.observer != nullptr) return false;
  if (top != nullptr && (draws_ || top->ambient() != nullptr)) return false;
  return std::all_of(sources.begin(), sources.end(),
                     [](const Tensor& x) { return as_dense(x) != nullptr; });
}

TensorList Plan::run(Tensors sources) const {
  absl::InlinedVector<Tensor, 32> values(graph_.value_count());
  load_sources(graph_, sources, absl::MakeSpan(values));
  for (size_t n = 0; n < steps_.size(); ++n) {
    const Node& node = graph_.nodes()[n];
    const Step& step = steps_[n];
    const OperandList operands =
        operands_of(node, [&](Value value) -> const Tensor& { return values[value.id]; });
    TensorList outputs =
        execute_all({node.primitive(), operands, node.raw_attributes()}, step.types);
    for (size_t i = 0; i < outputs.size(); ++i)
      values[node.outputs()[i].id] = std::move(outputs[i]);
    for (const Value value : step.dying) values[value.id].reset({});
  }
  return collect_results(graph_, values);
}

}  // namespace lamina::internal
