#include "lamina/compiler/passes/simplify.h"

#include "lamina/compiler/passes/node_table.h"
#include "lamina/compiler/passes/pairs.h"
#include "lamina/compiler/passes/prune.h"
#include "lamina/compiler/passes/share_scans.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal {
namespace {

// The primitives that give way to their decompositions. The parts of a draw fuse with whatever
// reads it, and the others have kernels that beat their parts.
enum class Decomposing { kDraws, kAll };

Graph merged(const Graph& source, Decomposing decomposing = Decomposing::kDraws);

class Simplifier {
 public:
  explicit Simplifier(Decomposing decomposing) : decomposing_(decomposing) {}

  Values add(OldNode& old) {
    const Primitive& primitive = old.node.primitive();
    if (&primitive == &kDetach || &primitive == &kAnyExample) return {old.input(0)};
    if (&primitive == &kNorm || &primitive == &kLogSumExp) return {old.input(1)};
    if (decomposing_ == Decomposing::kAll ? primitive.decompose != nullptr : &primitive == &kRandom)
      return decomposed(old);
    const Opaque* opaque = as_opaque(primitive, old.node.raw_attributes());
    if (opaque != nullptr && opaque->inlined() != nullptr)
      return inline_code(*opaque->inlined(), old, 0);
    if (&primitive == &kCond && truths_.contains(old.input(0).id))
      return inline_code(*opaque->graphs()[0], old, 1);
    const bool is_true = &primitive == &kEq && old.inputs[0].index() == 0 &&
                         old.inputs[1].index() == 0 && old.input(0) == old.input(1) &&
                         !has_derivative(builder.graph().type(old.input(0)).dtype);
    Values* known = table_.find(old);
    if (known != nullptr && !known->empty()) return *known;
    const Values outputs = opaque != nullptr && opaque->control() ? add_control(*opaque, old)
                                                                  : copy_node(builder, old);
    if (is_true) truths_.insert(outputs[0].id);
    return known != nullptr ? *known = outputs : outputs;
  }

  GraphBuilder builder;

 private:
  Values inline_code(const Graph& code, const OldNode& old, size_t first_operand) {
    Values sources;
    for (size_t i = 0; i < code.source_count(); ++i)
      sources.push_back(old.input(first_operand + i));
    return inline_graph(code, sources, [&](OldNode& inner) { return add(inner); });
  }

  Values decomposed(const OldNode& old) {
    const Primitive& primitive = old.node.primitive();
    TensorList operands;
    for (size_t i = 0; i < old.inputs.size(); ++i)
      operands.push_back(placeholder(builder.graph().type(old.input(i))));
    const Closure parts(primitive.name, operands, [&](Tensors x) {
      const OperandList list(x.begin(), x.end());
      return primitive.decompose({primitive, list, old.node.raw_attributes()});
    });
    return inline_code(parts.code->graph(), old, 0);
  }

  Values add_control(const Opaque& op, const OldNode& old) {
    std::vector<Graph> bodies;
    for (const Graph* body : op.graphs()) bodies.push_back(merged(*body, decomposing_));
    return add_node(builder, old.node.primitive(), old.inputs,
                    op.with_bodies(std::move(bodies))->attributes().get(), old.types);
  }

  Decomposing decomposing_;
  NodeTable table_;
  // The values that hold whatever the data.
  HashSet<size_t> truths_;
};

Graph merged(const Graph& source, Decomposing decomposing) {
  // A decomposition computes with the graph's sizes.
  std::optional<SymbolScope> scope;
  if (source.symbols() != nullptr)
    scope.emplace(std::const_pointer_cast<Symbols>(source.symbols()->shared_from_this()));
  Simplifier simplifier(decomposing);
  rewrite(source, simplifier.builder, [&](OldNode& old) { return simplifier.add(old); });
  Graph graph = simplifier.builder.finish();
  graph.remove_dead_nodes();
  return merge_scans(std::move(graph));
}

}  // namespace

Graph simplify(const Graph& source) { return prune(keep_costly_values(prune(merged(source)))); }

Graph simplify_in_pairs(const Graph& source) {
  return has_complex_values(source) ? simplify(in_pairs(merged(source))) : simplify(source);
}

Graph simplify_standalone(const Graph& source) {
  const auto decomposes = [](const Node& node) { return node.primitive().decompose != nullptr; };
  if (!any_node(source, decomposes)) return simplify_in_pairs(source);
  return simplify_in_pairs(merged(source, Decomposing::kAll));
}

}  // namespace lamina::internal
