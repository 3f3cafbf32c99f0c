#include "lamina/compiler/passes/prune.h"

#include "lamina/graph/item.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

bool is_prunable(const Node& node) {
  const Primitive* op = &node.primitive();
  return op == &kScan || op == &kWhileLoop || op == &kCond;
}

// What is left of a node.
struct Remains {
  bool is_needed = false;
  Flags outputs;
  Flags operands;
};

struct Needs {
  Flags sources;
  // By node.
  std::vector<Remains> nodes;
};

Needs needs_of(const Graph& graph, const Flags& results);

// A tensor of the carry is needed if its last value is, or if a needed part of the step reads it.
void trim_control(const Node& node, Remains& remains) {
  const Control control = as_opaque(node.primitive(), node.raw_attributes())->control().value();
  Flags& outputs = remains.outputs;
  if (&node.primitive() == &kWhileLoop) outputs[0] = true;
  remains.operands.assign(&node.primitive() == &kCond ? 1 : 0, true);
  for (const Graph* body : control.bodies) {
    Flags sources;
    for (bool grows = true; std::exchange(grows, false);) {
      sources = needs_of(*body, outputs).sources;
      for (size_t i = 0; i < control.carried; ++i) {
        grows = grows || (sources[i] && !outputs[i]);
        sources[i] = outputs[i] = sources[i] || outputs[i];
      }
    }
    remains.operands.insert(remains.operands.end(), sources.begin(), sources.end());
  }
}

Needs needs_of(const Graph& graph, const Flags& results) {
  std::vector<bool> needed(graph.value_count());
  const std::vector<Value> all = graph.results();
  for (size_t i = 0; i < all.size(); ++i) needed[all[i].id] = needed[all[i].id] || results[i];
  Needs needs = {{}, std::vector<Remains>(graph.nodes().size())};
  for (size_t n = graph.nodes().size(); n-- > 0;) {
    const Node& node = graph.nodes()[n];
    Remains& remains = needs.nodes[n];
    for (const Value output : node.outputs()) remains.outputs.push_back(needed[output.id]);
    remains.is_needed =
        count_set(remains.outputs) > 0 || has_effect(node.primitive(), node.raw_attributes());
    if (!remains.is_needed) continue;
    if (is_prunable(node)) trim_control(node, remains);
    for (size_t k = 0; k < node.inputs().size(); ++k) {
      const Value* value = std::get_if<Value>(&node.inputs()[k]);
      if (value != nullptr && (!is_prunable(node) || remains.operands[k])) needed[value->id] = true;
    }
  }
  for (size_t i = 0; i < graph.source_count(); ++i)
    needs.sources.push_back(needed[graph.source(i).id]);
  return needs;
}

class Pruner {
 public:
  Pruner(const Graph& graph, const Flags& results)
      : graph_(graph), results_(results), needs_(needs_of(graph, results)) {}

  Graph whole() && {
    rewrite(graph_, builder_, [&](OldNode& old) { return add(old); });
    return builder_.finish();
  }

  // With only the marked sources. With `counts`, it has one more input, which it ignores.
  Graph body(absl::Span<const bool> sources, std::optional<TensorType> counts = {}) && {
    Values values(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      const TensorType& type = graph_.type(graph_.source(i));
      if (sources[i])
        values[i] =
            i < graph_.inputs().size() ? builder_.add_input(type) : builder_.add_capture(type);
    }
    if (counts) builder_.add_input(*counts);
    const Values results = inline_graph(graph_, values, [&](OldNode& old) { return add(old); });
    for (size_t i = 0; i < results.size(); ++i) {
      if (results_[i]) builder_.add_output(results[i]);
    }
    return builder_.finish();
  }

 private:
  Values add(OldNode& old) {
    const Remains& remains = needs_.nodes[&old.node - graph_.nodes().data()];
    if (!remains.is_needed) return Values(old.types.size());
    return is_prunable(old.node) ? add_control(old, remains) : copy_node(builder_, old);
  }

  Values add_control(const OldNode& old, const Remains& remains) {
    const Primitive& primitive = old.node.primitive();
    const Opaque& op = *as_opaque(primitive, old.node.raw_attributes());
    const Control control = op.control().value();
    const absl::Span<const bool> operands = remains.operands;
    NodeInputs inputs;
    for (size_t k = 0; k < operands.size(); ++k) {
      if (operands[k]) inputs.push_back(old.inputs[k]);
    }
    std::shared_ptr<const Opaque> pruned;
    if (&primitive == &kCond) {
      const size_t split = control.bodies[0]->source_count();
      std::vector<Graph> bodies;
      bodies.push_back(
          Pruner(*control.bodies[0], remains.outputs).body(operands.subspan(1, split)));
      bodies.push_back(
          Pruner(*control.bodies[1], remains.outputs).body(operands.subspan(1 + split)));
      pruned = op.with_bodies(std::move(bodies));
    } else {
      const size_t carried = count_set(operands.first(control.carried));
      std::optional<TensorType> counts;
      // A scan learns its length from something to go through.
      if (&primitive == &kScan &&
          count_set(operands.first(control.bodies[0]->inputs().size())) == carried) {
        const TensorType& xs = graph_.type(std::get<Value>(old.node.inputs()[control.carried]));
        const TypeAttributes numbers = {{{xs.shape[0]}, DType::kInt64, xs.device}};
        inputs.insert(inputs.begin() + static_cast<ptrdiff_t>(carried),
                      add_node(builder_, kIota, {}, numbers, {numbers.type})[0]);
        counts = {{}, DType::kInt64, xs.device};
      }
      pruned =
          op.with_step(Pruner(*control.bodies[0], remains.outputs).body(operands, counts), carried);
    }
    TypeList types;
    for (size_t i = 0; i < old.types.size(); ++i) {
      if (remains.outputs[i]) types.push_back(old.types[i]);
    }
    const Values kept =
        add_node(builder_, primitive, std::move(inputs), pruned->attributes().get(), types);
    Values outputs(old.types.size());
    for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (remains.outputs[i]) outputs[i] = kept[next++];
    }
    return outputs;
  }

  const Graph& graph_;
  const Flags results_;
  const Needs needs_;
  GraphBuilder builder_;
};

}  // namespace

Graph prune(Graph graph) {
  if (std::ranges::none_of(graph.nodes(), is_prunable)) return graph;
  return Pruner(graph, Flags(graph.results().size(), true)).whole();
}

}  // namespace lamina::internal
