#include "lamina/io/onnx/folding.h"

#include "lamina/dispatch/level.h"

namespace lamina::internal::onnx {
namespace {

// Runs the op itself on plain tensors, out of sight of every level. No input has a symbol.
std::optional<Values> computed(const Call& call) {
  const Suspend plain(nullptr);
  Values outputs = call.node.op->run(call);
  for (Value& output : outputs) {
    if (output.known() != nullptr) continue;
    output = Value::constant(output.tensor());
    if (output.known() == nullptr) return std::nullopt;
  }
  return outputs;
}

// No tensor can hold a symbol. So the op rearranges the elements' positions in a list of them all.
std::optional<Values> rearranged(const Call& call) {
  Call on_positions = call;
  std::vector<Scalar> elements;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Known* input = call.inputs[i].known();
    if (input == nullptr) continue;
    if (i >= call.node.op->moved) {
      if (input->is_symbolic()) return std::nullopt;
      continue;
    }
    Known positions = {{input->type.shape, DType::kInt64}, {}};
    for (const Scalar& element : input->elements) {
      positions.elements.emplace_back(elements.size());
      elements.push_back(element);
    }
    on_positions.inputs[i] = std::move(positions);
  }
  std::optional<Values> outputs = computed(on_positions);
  if (!outputs) return outputs;
  for (Value& output : *outputs) {
    Known result = *output.known();
    result.type.dtype = call.value(0).type().dtype;
    for (Scalar& element : result.elements) element = elements[element.to<int64_t>()];
    output = std::move(result);
  }
  return outputs;
}

// Applies the op's rule to operands that have one shape, or one element.
std::optional<Values> mapped(const Call& call) {
  Known result = {{{}, call.inputs.back().type().dtype}, {}};
  for (const Value& input : call.inputs) {
    const TensorType& type = input.type();
    if (is_floating_point(type.dtype) || !broadcast_into(result.type.shape, type.shape))
      return std::nullopt;
  }
  const int64_t count = product(result.type.shape);
  if (count == 0) return std::nullopt;
  for (int64_t i = 0; i < count; ++i) {
    Shape operands;
    for (const Value& input : call.inputs) {
      const std::vector<Scalar>& elements = input.known()->elements;
      if (elements.size() != 1 && std::ssize(elements) != count) return std::nullopt;
      operands.push_back(elements[elements.size() == 1 ? 0 : i].to<SymInt>());
    }
    result.elements.push_back(call.node.op->on_sizes(call, operands));
  }
  if (result.elements[0].is_bool()) result.type.dtype = DType::kBool;
  return Values{std::move(result)};
}

}  // namespace

std::optional<Values> folded(const Call& call) {
  const Op& op = *call.node.op;
  if (!op.folds) return std::nullopt;
  bool symbolic = false;
  for (const Value& input : call.inputs) {
    if (!input.is_present()) continue;
    if (input.known() == nullptr) return std::nullopt;
    symbolic = symbolic || input.known()->is_symbolic();
  }
  if (!symbolic) return computed(call);
  if (op.moved > 0) return rearranged(call);
  return op.on_sizes != nullptr ? mapped(call) : std::nullopt;
}

}  // namespace lamina::internal::onnx
