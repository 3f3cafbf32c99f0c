#include "lamina/transforms/vjp.h"

#include "lamina/transforms/levels/dual_level.h"
#include "lamina/transforms/levels/tape.h"

namespace lamina::internal {
namespace {

TensorList types_of(const Graph& graph, const std::vector<Value>& values) {
  TensorList types;
  for (const Value value : values) types.push_back(placeholder_of(graph, value));
  return types;
}

}  // namespace

Linearization run_linearize(const char* transform, Tensors primals, Body body) {
  check_differentiable(transform, primals, {primals.size()});
  Recorded recorded = record(transform, primals, {}, body);
  make_independent(recorded.outputs.slots);
  return {std::make_shared<const Tape>(std::move(recorded.tape)), std::move(recorded.saved)};
}

TensorList apply_linear(const Linearization& derivative, Direction direction, Tensors given) {
  const Tape& tape = *derivative.tape;
  const bool backward = direction == Direction::kBackward;
  const char* transform = backward ? "vjp" : "linearize";
  for (size_t i = 0; i < derivative.saved.size(); ++i) {
    const TensorType& expected = tape.graph.type(tape.graph.captures()[i]);
    if (derivative.saved[i].type() == expected) continue;
    fail(transform, ": the derivative saved ", expected, " and now holds ",
         derivative.saved[i].type(),
         ".\n  One that vmap returned is a batch: pass it to vmap as an argument, and call it "
         "inside.");
  }
  const TensorList inputs = types_of(tape.graph, tape.graph.inputs());
  if (backward) {
    check_types(transform, "cotangent", given, tape.output_types);
    return finish_derivatives(pull_back(tape, derivative.saved, given), inputs);
  }
  check_types(transform, "tangent", given, inputs);
  return finish_derivatives(push_forward(tape, derivative.saved, given), tape.output_types);
}

void map_sizes(SizeMap map, TapePtr& tape) {
  Tape copy = *tape;
  copy.graph.map_sizes(map);
  map_placeholders(map, copy.output_types);
  tape = std::make_shared<const Tape>(std::move(copy));
}

}  // namespace lamina::internal
