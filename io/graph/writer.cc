// A stored graph is a safetensors file of its constants and captures, with the nodes as JSON in its
// metadata. Values are numbered in the order that they are made: inputs, captures, nodes' outputs.
#include "lamina/io/graph/values.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/script/trace.h"

namespace lamina::internal::stored {
namespace {

[[noreturn]] void refuse(const Node& node) {
  if (&node.primitive() != &kCustomFunction && &node.primitive() != &kCustomOp) {
    fail("the op ", node.op(), " has no stored form");
  }
  fail("the ", node.op(), " ", std::get<std::string>(node.attributes().at(0).value),
       " is C++ code, which a file cannot hold.\n",
       "  Trace a function that uses plain ops in its place, or put those in with replace().");
}

class GraphWriter {
 public:
  GraphWriter(const Graph& graph, Encoder& encoder)
      : graph_(graph), encoder_(encoder), numbers_(graph.value_count()) {}

  Json::object_t write(absl::Span<const Value> outputs) {
    Json::object_t json;
    json.emplace("inputs", define(graph_.inputs()));
    json.emplace("captures", define(graph_.captures()));
    Json::array_t nodes;
    for (const Node& node : graph_.nodes()) nodes.push_back(write(node));
    json.emplace("nodes", std::move(nodes));
    json.emplace("outputs", numbers_of(outputs));
    return json;
  }

  Json numbers_of(absl::Span<const Value> values) const {
    Json::array_t list;
    for (const Value value : values) list.emplace_back(numbers_[value.id]);
    return list;
  }

 private:
  // Numbers the values, and gives their types.
  Json define(absl::Span<const Value> values) {
    Json::array_t types;
    for (const Value value : values) {
      numbers_[value.id] = count_++;
      types.push_back(encoder_(graph_.type(value)));
    }
    return types;
  }

  Json write(const Control& control) {
    Json::array_t bodies;
    for (const Graph* body : control.bodies) {
      bodies.emplace_back(GraphWriter(*body, encoder_).write(body->results()));
    }
    Json::object_t json = {{"carried", control.carried},
                           {"reverse", control.reverse},
                           {"max_steps", encoder_(control.max_steps)}};
    json.emplace("bodies", std::move(bodies));
    return json;
  }

  Json write(const Node& node) {
    const Primitive& primitive = node.primitive();
    if (stored_primitive(primitive.name) != &primitive) refuse(node);
    Json::array_t inputs;
    for (const Node::Input& input : node.inputs()) {
      if (const Value* value = std::get_if<Value>(&input)) {
        inputs.emplace_back(numbers_[value->id]);
      } else {
        inputs.emplace_back(Json::object_t{{"number", encoder_(std::get<Scalar>(input))}});
      }
    }
    Json::object_t json = {{"op", primitive.name}, {"inputs", std::move(inputs)}};
    if (is_control(node.primitive())) {
      json.emplace("attributes",
                   write(*as_opaque(node.primitive(), node.raw_attributes())->control()));
    } else if (primitive.attributes != nullptr) {
      json.emplace("attributes", encoder_.attributes(*primitive.attributes, node.raw_attributes()));
    }
    json.emplace("outputs", define(node.outputs()));
    return json;
  }

  const Graph& graph_;
  Encoder& encoder_;
  std::vector<size_t> numbers_;
  size_t count_ = 0;
};

// Whether the graph holds for sources of which none overlaps another.
bool allows_distinct_sources(Program program) {
  program.signature = Signature({}, {});
  program.graph = Graph();
  SymbolValues none;
  return program.accepts({}, {}, /*strict=*/false, none, nullptr);
}

Safetensors encode(const Program& program) {
  const Graph& graph = program.graph;
  if (was_edited(graph)) graph.verify();
  if (!allows_distinct_sources(program)) {
    fail("the function writes, and was traced with tensors that share memory.\n",
         "  Trace it with clone()s of them.");
  }
  Encoder encoder(graph.symbols());
  GraphWriter writer(graph, encoder);
  // Any further outputs are the bases of results that were views.
  Json::object_t json =
      writer.write(absl::MakeConstSpan(graph.outputs()).first(program.result_count()));
  Json::array_t writes;
  for (const Graph::Write& write : graph.writes()) {
    writes.push_back(writer.numbers_of({write.target, write.value}));
  }
  json.emplace("writes", std::move(writes));
  Json::array_t strides;
  for (const Signature::Input& input : program.signature.inputs) {
    strides.push_back(encoder(input.strides));
  }
  json.emplace("strides", std::move(strides));
  json.emplace("integers", encoder(program.signature.integers));
  Json::array_t captured;
  for (const Tensor& x : program.captured) captured.push_back(encoder(x));
  json.emplace("captured", std::move(captured));
  std::vector<ItemAttributes> reads;
  for (const Node& node : graph.nodes()) {
    if (&node.primitive() == &kItem) reads.push_back(node.raw_attributes().as<ItemAttributes>());
  }
  encoder.add_tables(json, reads);
  return {std::move(encoder.tensors),
          {{kVersionKey, kGraphVersion}, {kGraphKey, json_text(std::move(json))}}};
}

}  // namespace

void save_program(const std::filesystem::path& path, const Program& program) {
  write_file("save_graph", path, [&](Output& out) {
    const Safetensors file = encode(program);
    // A graph that would not load must not take the place of one that does.
    graph_of(file);
    write_safetensors(out, file.tensors, file.metadata);
  });
}

}  // namespace lamina::internal::stored
