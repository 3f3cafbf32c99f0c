#include "lamina/compiler/cache/entry.h"

#include <algorithm>

#include "lamina/compiler/cache/destinations.h"

namespace lamina::internal {
namespace {

// Whether the plan may write straight into `destinations`. Throws, before anything has changed, for
// one of the wrong type.
bool takes_destinations(const Program& program, Tensors destinations, Tensors sources,
                        SymbolValues& sizes) {
  const Graph& graph = program.graph;
  if (program.result_count() != destinations.size()) return false;
  for (size_t i = 0; i < destinations.size(); ++i) {
    check_destination(i, destinations[i], type_in_call(graph, graph.outputs()[i], sources, sizes));
  }
  return program.only_computes() && prepare_destinations(destinations, sources);
}

}  // namespace

Entry::Entry(Expansion expansion)
    : program(std::move(expansion.program)),
      strides(std::move(expansion.strides)),
      lost(std::move(expansion.lost)),
      reads_sizes(std::any_of(program.graph.nodes().begin(), program.graph.nodes().end(),
                              [](const Node& node) { return &node.primitive() == &kItem; })) {}

TensorList Entry::run(Tensors sources, SymbolValues& sizes, Tensors destinations) const {
  const Plan& ready = plan.value();
  const bool in_place = !destinations.empty() && !reads_sizes && lost.empty() &&
                        takes_destinations(program, destinations, sources, sizes);
  // A level could still refuse the call after its plan has run.
  const bool may_write = level_stack.top == nullptr;
  const auto compute = [&] {
    return ready.run(sources, sizes, in_place ? destinations : Tensors(), may_write);
  };
  TensorList results = in_place ? compute() : program.run(sources, sizes, compute);
  if (direct.load(std::memory_order_relaxed) == nullptr) {
    if (const DirectCall* call = ready.direct_call()) direct.store(call, std::memory_order_release);
  }
  return results;
}

bool Entry::is_same(const Expansion& other) const {
  return lost == other.lost && same_attribute(strides, other.strides) &&
         program.is_same(other.program);
}

std::string Entry::guards() const {
  const Signature& signature = program.signature;
  std::string lines;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].read) continue;
    lines += text("  guard: input ", i, " is ", signature.inputs[i], "\n");
  }
  if (!signature.integers.empty()) {
    lines += text("  guard: the SymInt arguments are ", signature.integers, "\n");
  }
  for (const std::string& guard : program.graph.guards()) lines += "  guard: " + guard + "\n";
  return lines;
}

}  // namespace lamina::internal
