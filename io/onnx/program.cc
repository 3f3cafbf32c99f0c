#include "lamina/io/onnx/program.h"

#include <unordered_set>

#include "lamina/io/files/errors.h"
#include "lamina/io/onnx.h"
#include "lamina/io/onnx/folding.h"

namespace lamina::internal::onnx {
namespace {

Values evaluate(const Call& call) {
  std::optional<Values> known = folded(call);
  Values outputs = known ? std::move(*known) : call.node.op->run(call);
  for (size_t i = 0; i < call.node.outputs.size(); ++i) {
    if (call.wants(i) && (i >= outputs.size() || !outputs[i].is_present()))
      fail("it has no output ", i);
  }
  return outputs;
}

// An error keeps its class, by which `compile` knows to run the model eagerly.
Values evaluate_naming_errors(const Call& call) {
  const auto placed = [&](const Error& error) {
    return text("ONNX node ", stored::shown(call.node.name), " (", call.node.op->name,
                "): ", error.what());
  };
  try {
    return evaluate(call);
  } catch (const io::UnsupportedModelError& error) {
    throw io::UnsupportedModelError(placed(error));
  } catch (const TraceError& error) {
    throw TraceError(placed(error));
  } catch (const IndexError& error) {
    throw IndexError(placed(error));
  } catch (const Error& error) {
    throw Error(placed(error));
  }
}

}  // namespace

Values Frame::run(const Graph& graph, Values inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail("its graph takes ", graph.inputs.size(), " inputs, and is given ", inputs.size());
  }
  const auto read = [&](const std::vector<Slot>& slots) {
    Values list;
    list.reserve(slots.size());
    for (const Slot slot : slots) list.push_back(values[slot]);
    return list;
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);
  for (const Node& node : graph.nodes) {
    Values outputs = evaluate_naming_errors({*this, node, read(node.inputs)});
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kAbsent) values[node.outputs[i]] = std::move(outputs[i]);
    }
    for (const Slot slot : node.released) values[slot] = {};
  }
  return read(graph.outputs);
}

void for_each_read(const Node& node, absl::FunctionRef<void(Slot)> visit) {
  for (const Slot slot : node.inputs) visit(slot);
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const Node& inner : attribute.graph->nodes) for_each_read(inner, visit);
    for (const Slot slot : attribute.graph->outputs) visit(slot);
  }
}

void plan_releases(Graph& graph) {
  std::unordered_set<Slot> unreleased;
  for (const Node& node : graph.nodes) unreleased.insert(node.outputs.begin(), node.outputs.end());
  for (const Slot slot : graph.outputs) unreleased.erase(slot);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto release = [&](Slot slot) {
      if (unreleased.erase(slot) > 0) node->released.push_back(slot);
    };
    for (const Slot slot : node->outputs) release(slot);
    for_each_read(*node, release);
    for (const Attribute& attribute : node->attributes) {
      if (attribute.graph) plan_releases(*attribute.graph);
    }
  }
}

}  // namespace lamina::internal::onnx
