#include "lamina/sparse/recording.h"

#include <algorithm>

#include "lamina/graph/item.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/sparse/analysis.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::sparse {
namespace {

// A copy of a graph's nodes, with each symbol replaced by its value.
struct FixedCopy {
  FixedCopy(Graph graph, SymbolValues& values) {
    graph.map_sizes([&](SymInt size) { return values(size); });
    Values sources;
    for (const Value x : graph.inputs()) sources.push_back(builder.add_input(graph.type(x)));
    for (const Value x : graph.captures()) sources.push_back(builder.add_capture(graph.type(x)));
    results = inline_graph(graph, sources, [&](OldNode& old) -> Values {
      if (&old.node.primitive() != &kItem) return copy_node(builder, old);
      sizes.push_back(old.node.raw_attributes().as<ItemAttributes>().symbol);
      return {read.emplace_back(old.input())};
    });
  }

  SubgraphPtr giving(const std::vector<Value>& outputs) const {
    GraphBuilder copy = builder;
    for (const Value output : outputs) copy.add_output(output);
    Graph graph = copy.finish();
    graph.remove_dead_nodes();
    return std::make_shared<const Subgraph>(std::move(graph));
  }

  GraphBuilder builder;
  Values results;
  // The tensors that were read as sizes, and what they held.
  std::vector<Value> read;
  std::vector<int64_t> sizes;
};

}  // namespace

TensorList floating_results(const Outputs& outputs) {
  TensorList results;
  for (size_t i = 0; i < outputs.primary; ++i) {
    if (outputs.slots[i]->is_complex()) check_floating("a sparse derivative", *outputs.slots[i]);
    if (outputs.slots[i]->is_floating_point()) results.push_back(*outputs.slots[i]);
  }
  return results;
}

HostRun::HostRun(const char* op, std::shared_ptr<GraphCache> graphs, Tensors inputs, Body body,
                 const std::string& broken_guard)
    : graphs(std::move(graphs)) {
  const auto code = [&](const TensorList& leaves, const Shape& /*integers*/) {
    const Outputs outputs = body(leaves);
    differentiated.clear();
    for (size_t i = 0; i < outputs.primary; ++i) {
      if (outputs.slots[i]->is_complex()) check_floating(op, *outputs.slots[i]);
      differentiated.push_back(outputs.slots[i]->is_floating_point());
    }
    return outputs.slots;
  };
  std::optional<Dynamism> dynamism;
  this->graphs->bind({inputs, {}, code, broken_guard}, call, dynamism);
  if (call.run.staged_custom_rules) this->graphs->stop_staging();
  const Graph& graph = call.entry->program.graph;
  if (!graph.writes().empty()) {
    fail(op, ": the function wrote to a ", graph.type(graph.writes()[0].target),
         " tensor that it did not make.\n  Write to a clone() of it.");
  }
  if (!call.keys.empty()) {
    fail(op, ": the function draws random numbers, which its passes would have to share.\n",
         "  Draw outside, and pass the numbers as an argument.");
  }
  for (Tensor& x : call.run.sources) x = untracked(x);
}

Recording::Recording(HostRun& run)
    : owner_(run.call.owner != nullptr ? run.call.owner : run.graphs),
      entry_(run.call.entry),
      differentiated_(run.differentiated),
      number_sources_(run.call.own_sources,
                      run.call.own_sources + run.call.bindings->vectors().size()) {
  const Graph& graph = entry_->program.graph;
  // This gives the sizes that are read from data their values.
  if (entry_->reads_sizes) Interpreter(graph).execute(run.call.run.sources, run.call.sizes);
  const FixedCopy copy(graph, run.call.sizes);
  std::vector<Value> outputs;
  for (size_t i = 0; i < differentiated_.size(); ++i) {
    if (differentiated_[i]) outputs.push_back(copy.results[i]);
  }
  code = copy.giving(outputs);
  sizes_ = copy.sizes;
  if (!sizes_.empty()) size_code_ = copy.giving(copy.read);
  survey(code->graph());
}

void Recording::survey(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    for (const Value output : node.outputs()) {
      most_elements = std::max<int64_t>(most_elements, product(graph.type(output).shape));
    }
    const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
    if (opaque == nullptr) continue;
    has_opaque = true;
    const std::optional<Control> control = opaque->control();
    has_custom = has_custom || !control;
    for (const Graph* inner : control.value_or(Control()).bodies) survey(*inner);
  }
}

bool Recording::holds_numbers(size_t source) const {
  return source >= number_sources_.first && source < number_sources_.second;
}

bool Recording::serves(const HostRun& run) const {
  if (run.call.entry != entry_ || run.differentiated != differentiated_) return false;
  if (sizes_.empty()) return true;
  try {
    const TensorList now = (*size_code_)(run.call.run.sources);
    return std::equal(now.begin(), now.end(), sizes_.begin(),
                      [](const Tensor& x, int64_t size) { return x.item<int64_t>() == size; });
  } catch (const Error&) {
    // One size that has changed may break the computation of the next. A new trace will tell.
    return false;
  }
}

}  // namespace lamina::internal::sparse
