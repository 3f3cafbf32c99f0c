#include "lamina/compiler/passes/share_scans.h"

#include <map>

#include "lamina/compiler/passes/node_table.h"
#include "lamina/ops/formulas.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

// The most memory that the kept values of one scan may take.
constexpr double kMostKeptBytes = 128 << 20;
// A product is kept from this inner size on, and a factorisation from this side.
constexpr int64_t kShortestKeptProduct = 32;
constexpr int64_t kShortestKeptSide = 12;
// A maths function is kept while all its values fit the cache, and a reduction if it shrinks this
// much.
constexpr double kMostCachedBytes = 16 << 20;
constexpr double kLeastShrinking = 8;

// By value of one step: the value of another step that equals it, if that is known.
using Matches = std::vector<std::optional<Value>>;

struct ScanNode {
  explicit ScanNode(const Node& node)
      : node(node),
        op(*as_opaque(node.primitive(), node.raw_attributes())),
        control(op.control().value()),
        step(*control.bodies[0]) {}

  Value operand(size_t k) const { return std::get<Value>(node.inputs()[k]); }
  bool is_entry(size_t k) const { return k >= control.carried && k < step.inputs().size(); }

  const Node& node;
  const Opaque& op;
  const Control control;
  const Graph& step;
};

bool is_scan(const Node& node) { return &node.primitive() == &kScan; }

OldNode as_old(const Graph& graph, const Node& node) {
  OldNode old = {node, {node.inputs().begin(), node.inputs().end()}};
  for (const Value output : node.outputs()) old.types.push_back(graph.type(output));
  return old;
}

// Matches the entries and captures that the two scans share, and the entries that the earlier
// gives.
Matches matching_sources(const ScanNode& earlier, const ScanNode& later) {
  Matches matches(later.step.value_count());
  for (size_t k = later.control.carried; k < later.step.source_count(); ++k) {
    std::optional<Value>& match = matches[later.step.source(k).id];
    for (size_t j = earlier.step.source_count(); j-- > earlier.control.carried;) {
      if (earlier.operand(j) == later.operand(k) && earlier.is_entry(j) == later.is_entry(k))
        match = earlier.step.source(j);
    }
    for (size_t i = earlier.control.carried; later.is_entry(k) && i < earlier.node.outputs().size();
         ++i) {
      if (earlier.node.outputs()[i] == later.operand(k)) match = earlier.step.outputs()[i];
    }
  }
  return matches;
}

void match_nodes(const Graph& earlier, const Graph& later, Matches& matches) {
  NodeTable table;
  for (const Node& node : earlier.nodes()) {
    if (Values* known = table.find(as_old(earlier, node)))
      known->assign(node.outputs().begin(), node.outputs().end());
  }
  for (const Node& node : later.nodes()) {
    OldNode old = as_old(later, node);
    bool is_known = true;
    for (Node::Input& input : old.inputs) {
      Value* value = std::get_if<Value>(&input);
      is_known = is_known && (value == nullptr || matches[value->id].has_value());
      if (value != nullptr && is_known) *value = matches[value->id].value();
    }
    const Values* known = is_known ? table.find(old) : nullptr;
    for (size_t i = 0; known != nullptr && i < known->size(); ++i)
      matches[node.outputs()[i].id] = (*known)[i];
  }
}

// Rebuilds a graph with the changes that have been asked of its scans.
class ScanEditor {
 public:
  // An output of one of the scans, counting those that are added.
  struct Result {
    const Node* scan;
    size_t output;
  };

  explicit ScanEditor(const Graph& graph) : graph_(graph) {}

  bool has_edits() const { return !edits_.empty(); }

  Result keep(const Node& scan, size_t output) {
    return {edits_.try_emplace(&scan).first->first, output};
  }
  // Makes the scan stack a value of its step.
  Result stack(const Node& scan, Value value) {
    Values& stacked = edits_[&scan].stacked;
    stacked.push_back(value);
    return {&scan, scan.outputs().size() + stacked.size() - 1};
  }
  void replace(const Node& scan, std::vector<Result> results) {
    edits_[&scan].replacements = std::move(results);
  }
  // Makes the scan go through a result of another, in place of computing a value of its step.
  void feed(const Node& scan, Value value, Result from) {
    edits_[&scan].fed.emplace_back(value, from);
  }

  Graph finish() {
    rewrite(graph_, builder_, [&](OldNode& old) {
      return edits_.contains(&old.node) ? edited(old, edits_.at(&old.node))
                                        : copy_node(builder_, old);
    });
    return builder_.finish();
  }

 private:
  struct Edit {
    Values stacked;
    std::vector<Result> replacements;
    std::vector<std::pair<Value, Result>> fed;
    // In the new graph.
    Values outputs;
  };

  Value value_of(Result result) const { return edits_.at(result.scan).outputs[result.output]; }

  Values edited(OldNode& old, Edit& edit) {
    for (const Result result : edit.replacements) edit.outputs.push_back(value_of(result));
    if (!edit.replacements.empty()) return edit.outputs;
    const ScanNode scan(old.node);
    const SymInt length = graph_.type(scan.operand(scan.control.carried)).shape[0];
    GraphBuilder step(scan.step);
    for (const Value value : edit.stacked) {
      const TensorType& type = scan.step.type(value);
      step.add_output(value);
      old.types.push_back({with_dim(type.shape, 0, length), type.dtype, type.device});
    }
    std::vector<std::pair<Value, Value>> renamed;
    for (const auto& [value, from] : edit.fed) {
      old.inputs.insert(old.inputs.begin() + std::ssize(step.graph().inputs()), value_of(from));
      renamed.emplace_back(value, step.add_input(scan.step.type(value)));
    }
    Graph body = step.finish();
    for (const auto& [value, entry] : renamed) body.replace_uses(value, entry);
    edit.outputs = add_node(
        builder_, kScan, old.inputs,
        scan.op.with_step(std::move(body), scan.control.carried)->attributes().get(), old.types);
    return {edit.outputs.begin(), edit.outputs.begin() + std::ssize(old.node.outputs())};
  }

  const Graph& graph_;
  GraphBuilder builder_;
  HashMap<const Node*, Edit> edits_;
};

// If the two start alike and their steps keep them alike, the earlier can give all the later's
// results.
bool try_merging(const ScanNode& earlier, const ScanNode& later, ScanEditor& editor) {
  const size_t carried = later.control.carried;
  if (carried != earlier.control.carried || later.control.reverse != earlier.control.reverse ||
      later.operand(carried) != earlier.operand(carried) || later.node.outputs().empty()) {
    return false;
  }
  Matches matches = matching_sources(earlier, later);
  for (size_t i = 0; i < carried; ++i) {
    if (earlier.operand(i) != later.operand(i)) return false;
    matches[later.step.source(i).id] = earlier.step.source(i);
  }
  match_nodes(earlier.step, later.step, matches);
  // A node with an effect has no match.
  for (const Node& node : later.step.nodes()) {
    if (node.outputs().empty() || !matches[node.outputs()[0].id]) return false;
  }
  for (size_t i = 0; i < later.step.outputs().size(); ++i) {
    const std::optional<Value>& match = matches[later.step.outputs()[i].id];
    if (!match || (i < carried && *match != earlier.step.outputs()[i])) return false;
  }
  std::vector<ScanEditor::Result> results;
  for (size_t i = 0; i < later.step.outputs().size(); ++i) {
    results.push_back(
        i < carried ? editor.keep(earlier.node, i)
                    : editor.stack(earlier.node, matches[later.step.outputs()[i].id].value()));
  }
  editor.replace(later.node, std::move(results));
  return true;
}

bool is_maths_function(const Primitive& primitive, DType dtype) {
  bool is_costly = primitive.scalar.calls_library(dtype);
  formulas::for_each([&]<class F>(F) {
    is_costly = is_costly ||
                (F::kPosition == primitive.scalar.formula && F::kCost >= formulas::kElementary);
  });
  return is_costly;
}

bool costs_more_than_its_memory(const Graph& step, const Node& node, double steps) {
  const Primitive& primitive = node.primitive();
  const auto side = [&] {
    return hinted(step.type(std::get<Value>(node.inputs()[0])).shape.back());
  };
  if (primitive.family == Family::kMatrixProduct) return side() >= kShortestKeptProduct;
  if (primitive.family == Family::kMatrixFunction) return side() >= kShortestKeptSide;
  if (primitive.family == Family::kConvolution || &primitive == &kWhileLoop) return true;
  const TensorType& type = step.type(node.outputs()[0]);
  const double count = hinted_count(type.shape);
  if (primitive.family == Family::kReduction)
    return kLeastShrinking * count <=
           hinted_count(step.type(std::get<Value>(node.inputs()[0])).shape);
  return is_maths_function(primitive, type.dtype) &&
         steps * count * static_cast<double>(element_size(type.dtype)) <= kMostCachedBytes;
}

void keep_for(const Graph& graph, const ScanNode& earlier, const ScanNode& later,
              ScanEditor& editor) {
  Matches matches = matching_sources(earlier, later);
  match_nodes(earlier.step, later.step, matches);
  const double steps = hinted_count({graph.type(later.operand(later.control.carried)).shape[0]});
  double bytes = 0;
  for (const Node& node : later.step.nodes()) {
    if (node.outputs().empty() || !matches[node.outputs()[0].id] ||
        !costs_more_than_its_memory(later.step, node, steps))
      continue;
    for (const Value output : node.outputs()) {
      const TensorType& type = later.step.type(output);
      bytes += steps * hinted_count(type.shape) * static_cast<double>(element_size(type.dtype));
    }
    if (bytes > kMostKeptBytes) return;
    for (const Value output : node.outputs())
      editor.feed(later.node, output, editor.stack(earlier.node, matches[output.id].value()));
  }
}

Graph with_bodies_changed(Graph graph, Graph (*change)(Graph)) {
  const auto has_scans = [](const Node& node) {
    const Opaque* op = as_opaque(node.primitive(), node.raw_attributes());
    return op != nullptr && op->control() &&
           std::ranges::any_of(op->graphs(),
                               [](const Graph* body) { return any_node(*body, is_scan); });
  };
  if (std::ranges::none_of(graph.nodes(), has_scans)) return graph;
  GraphBuilder builder;
  rewrite(graph, builder, [&](OldNode& old) {
    if (!has_scans(old.node)) return copy_node(builder, old);
    const Opaque& op = *as_opaque(old.node.primitive(), old.node.raw_attributes());
    std::vector<Graph> bodies;
    for (const Graph* body : op.graphs()) bodies.push_back(change(*body));
    return add_node(builder, old.node.primitive(), old.inputs,
                    op.with_bodies(std::move(bodies))->attributes().get(), old.types);
  });
  return builder.finish();
}

}  // namespace

Graph merge_scans(Graph graph) {
  ScanEditor editor(graph);
  // By the value that a scan goes through first, and its first operand.
  std::map<std::pair<size_t, size_t>, std::vector<const Node*>> alike;
  for (const Node& node : graph.nodes()) {
    if (!is_scan(node)) continue;
    const ScanNode later(node);
    std::vector<const Node*>& earlier =
        alike[{later.operand(later.control.carried).id, later.operand(0).id}];
    if (std::ranges::none_of(earlier, [&](const Node* other) {
          return try_merging(ScanNode(*other), later, editor);
        }))
      earlier.push_back(&node);
  }
  return editor.has_edits() ? editor.finish() : std::move(graph);
}

Graph keep_costly_values(Graph graph) {
  graph = with_bodies_changed(std::move(graph), keep_costly_values);
  ScanEditor editor(graph);
  HashMap<size_t, const Node*> stacked_by;
  for (const Node& node : graph.nodes()) {
    if (!is_scan(node)) continue;
    const ScanNode scan(node);
    for (size_t k = scan.control.carried; scan.is_entry(k); ++k) {
      const auto earlier = stacked_by.find(scan.operand(k).id);
      if (earlier == stacked_by.end()) continue;
      keep_for(graph, ScanNode(*earlier->second), scan, editor);
      break;
    }
    for (const Value output : node.outputs().subspan(scan.control.carried))
      stacked_by[output.id] = &node;
  }
  return editor.has_edits() ? editor.finish() : std::move(graph);
}

}  // namespace lamina::internal
