// A stored graph is a safetensors file of its constants and captures, with the nodes as JSON in its
// metadata. Values are numbered in the order that they are made: inputs, captures, nodes' outputs.
#include "lamina/io/elements.h"
#include "lamina/io/graph_forms.h"
#include "lamina/transforms/opaque.h"
#include "lamina/transforms/trace.h"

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

  Json::Object write(absl::Span<const Value> outputs) {
    Json::Object json;
    json.emplace_back("inputs", define(graph_.inputs()));
    json.emplace_back("captures", define(graph_.captures()));
    Json::Array nodes;
    for (const Node& node : graph_.nodes()) nodes.push_back(write(node));
    json.emplace_back("nodes", std::move(nodes));
    json.emplace_back("outputs", numbers_of(outputs));
    return json;
  }

  Json numbers_of(absl::Span<const Value> values) const {
    Json::Array list;
    for (const Value value : values) list.emplace_back(numbers_[value.id]);
    return list;
  }

 private:
  // Numbers the values, and gives their types.
  Json define(absl::Span<const Value> values) {
    Json::Array types;
    for (const Value value : values) {
      numbers_[value.id] = count_++;
      types.push_back(encoder_(graph_.type(value)));
    }
    return types;
  }

  Json write(const Control& control) {
    Json::Array bodies;
    for (const Graph* body : control.bodies) {
      bodies.emplace_back(GraphWriter(*body, encoder_).write(body->results()));
    }
    Json::Object json = {{"carried", control.carried},
                         {"reverse", control.reverse},
                         {"max_steps", encoder_(control.max_steps)}};
    json.emplace_back("bodies", std::move(bodies));
    return json;
  }

  Json write(const Node& node) {
    const Form* form = find_form(node.primitive());
    if (form == nullptr) refuse(node);
    Json::Array inputs;
    for (const Node::Input& input : node.inputs()) {
      if (const Value* value = std::get_if<Value>(&input)) {
        inputs.emplace_back(numbers_[value->id]);
      } else {
        inputs.emplace_back(Json::Object{{"number", encoder_(std::get<Scalar>(input))}});
      }
    }
    Json::Object json = {{"op", std::string(form->name)}, {"inputs", std::move(inputs)}};
    if (is_control(node.primitive())) {
      json.emplace_back("attributes",
                        write(*as_opaque(node.primitive(), node.raw_attributes())->control()));
    } else if (form->attributes != nullptr) {
      json.emplace_back("attributes", form->attributes->encode(encoder_, node.raw_attributes()));
    }
    json.emplace_back("outputs", define(node.outputs()));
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
  Json::Object json =
      writer.write(absl::MakeConstSpan(graph.outputs()).first(program.result_count()));
  Json::Array writes;
  for (const Graph::Write& write : graph.writes()) {
    writes.push_back(writer.numbers_of({write.target, write.value}));
  }
  json.emplace_back("writes", std::move(writes));
  Json::Array strides;
  for (const Signature::Input& input : program.signature.inputs) {
    strides.push_back(encoder(input.strides));
  }
  json.emplace_back("strides", std::move(strides));
  json.emplace_back("integers", encoder(program.signature.integers));
  Json::Array captured;
  for (const Tensor& x : program.captured) captured.push_back(encoder(on_host(x)));
  json.emplace_back("captured", std::move(captured));
  std::vector<ItemAttributes> reads;
  for (const Node& node : graph.nodes()) {
    if (&node.primitive() == &kItem) reads.push_back(node.raw_attributes().as<ItemAttributes>());
  }
  encoder.add_tables(json, reads);
  return {std::move(encoder.tensors),
          {{kVersionKey, kGraphVersion}, {kGraphKey, Json(std::move(json)).dump()}}};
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
