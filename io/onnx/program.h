// A model that is ready to run. Functions are expanded, ops are looked up, and each value has a
// slot in one table that the main graph and all subgraphs share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lamina/io/onnx/value.h"

namespace lamina::io {
struct OnnxSummary;
}  // namespace lamina::io

namespace lamina::internal::onnx {

struct Graph;
struct Op;

using Slot = size_t;
// The slot of every input and output that is left out. It never holds a value.
inline constexpr Slot kAbsent = 0;

// A single number or word is a list of one.
struct Attribute {
  std::string name;
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::vector<std::string> words;
  Slot tensor = kAbsent;
  std::shared_ptr<Graph> graph;
};

struct Node {
  const Op* op = nullptr;
  int64_t opset = 0;
  std::string name;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
  // The values that no later node reads.
  std::vector<Slot> released;
};

struct Graph {
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Node> nodes;
};

struct Program {
  std::shared_ptr<const io::OnnxSummary> summary;
  // OnnxOptions::dtype.
  std::optional<DType> floats;
  Graph graph;
  // An entry for each slot. Only the constants are present.
  Values constants;
  std::map<std::string, Slot> weights;
};

// The values of one call of a program.
class Frame {
 public:
  explicit Frame(const Program& program) : program(program), values(program.constants) {}

  // Runs the main graph or a subgraph, which may read the values of the graphs around it.
  Values run(const Graph& graph, Values inputs);

  const Program& program;
  Values values;
};

// Visits each slot that the node or one of its subgraphs reads, once for each read.
void for_each_read(const Node& node, absl::FunctionRef<void(Slot)> visit);

// Fills in Node::released, in the subgraphs too.
void plan_releases(Graph& graph);

}  // namespace lamina::internal::onnx
