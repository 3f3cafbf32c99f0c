// Loading trusts nothing. Each node passes its op's shape rule, as if it were being traced, and
// each branch or loop is traced afresh from its stored bodies.
#include "lamina/dispatch/level.h"
#include "lamina/graph/rewrite.h"
#include "lamina/graph/verify.h"
#include "lamina/io/graph/values.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/aliasing/capture.h"
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"
#include "lamina/transforms/script/trace.h"

namespace lamina {
namespace internal::stored {

struct LoadedProgram {
  Signature signature;
  std::vector<Tensor> captured;
  // The source that each write goes to.
  std::vector<size_t> written;
  Graph graph;
  Interpreter interpreter{graph};
};

namespace {

void check_types(const char* what, absl::Span<const TensorType> stored,
                 absl::Span<const TensorType> actual) {
  if (stored.size() != actual.size()) {
    fail("there are ", stored.size(), " ", what, " in place of ", actual.size());
  }
  for (size_t i = 0; i < stored.size(); ++i) {
    if (stored[i] == actual[i]) continue;
    fail("among the ", what, " is ", stored[i], " in place of ", actual[i]);
  }
}

TensorList run_body(const Subgraph& body, Tensors sources) {
  body.check_sources(types_of(sources));
  TensorList results = body(sources);
  for (Tensor& result : results) result = independent(std::move(result));
  return results;
}

struct ControlCall {
  TensorList cond(Tensors operands) const {
    check_condition(operands);
    const Tensors sources = operands.subspan(1);
    const Tensors first = sources.subspan(0, bodies[0]->source_count());
    check_types("results of a branch", bodies[0]->result_types(), bodies[1]->result_types());
    return cond_lists(
        operands[0], [&] { return run_body(*bodies[0], first); },
        [&] { return run_body(*bodies[1], sources.subspan(first.size())); });
  }

  TensorList loop(Tensors operands) const {
    const Subgraph& body = *bodies[0];
    const size_t inputs = body.graph().inputs().size();
    const TypeList results = body.result_types();
    if (inputs > operands.size() || carried > std::min(inputs, results.size()) ||
        (carried == inputs) != (&primitive == &kWhileLoop)) {
      fail("its body cannot carry ", carried, " tensors");
    }
    const Tensors carry = operands.first(carried);
    const auto step = [&](Tensors own) {
      return run_body(body, list_of(own, operands.subspan(inputs)));
    };
    if (&primitive == &kScan) {
      return scan_lists(step, carry, operands.subspan(carried, inputs - carried), {reverse});
    }
    check_condition(carry);
    check_types("results of the body", results, types_of(carry));
    return while_lists(step, carry, max_steps);
  }

  TensorList operator()(Tensors operands) const {
    if (&primitive == &kCond) return cond(operands);
    if (&primitive != &kCheckpoint) return loop(operands);
    return checkpoint_lists([&] { return run_body(*bodies[0], operands); });
  }

  const Primitive& primitive;
  size_t carried;
  bool reverse;
  std::optional<SymInt> max_steps;
  std::vector<SubgraphPtr> bodies;
};

class GraphReader {
 public:
  GraphReader(const Json& json, Decoder& decoder, bool is_body)
      : decoder_(decoder), is_body_(is_body) {
    for (const TensorType& type : types_in(field_in(json, "inputs"))) {
      values_.push_back(builder.add_input(type));
    }
    for (const TensorType& type : types_in(field_in(json, "captures"))) {
      values_.push_back(builder.add_capture(type));
    }
    size_t position = 0;
    for (const Json& node : list_in(field_in(json, "nodes"))) {
      const std::string& op = string_in(field_in(node, "op"));
      within([&] { add_node(op, node); }, "node ", position++, ", ", shown(op));
    }
    for (const Json& output : list_in(field_in(json, "outputs")))
      builder.add_output(value_of(output));
  }

  Value value_of(const Json& number) const { return values_[index_in(number, values_.size())]; }

  GraphBuilder builder;

 private:
  TypeList types_in(const Json& list) {
    TypeList types;
    for (const Json& type : list_in(list)) types.push_back(decoder_.as<TensorType>(type));
    return types;
  }

  void add_node(const std::string& op, const Json& node) {
    const Primitive* const known = stored_primitive(op);
    if (known == nullptr) fail("this release has no such op");
    const Primitive& primitive = *known;
    NodeInputs inputs;
    OperandList operands;
    for (const Json& input : list_in(field_in(node, "inputs"))) {
      if (input.is_object()) {
        inputs.emplace_back(decoder_.as<Scalar>(field_in(input, "number")));
        operands.emplace_back(std::get<Scalar>(inputs.back()));
      } else {
        inputs.emplace_back(value_of(input));
        operands.emplace_back(placeholder_of(builder.graph(), value_of(input)));
      }
    }
    const TypeList types = types_in(field_in(node, "outputs"));
    if (is_control(primitive)) {
      return add_control(primitive, field_in(node, "attributes"), inputs, tensors_of(operands),
                         types);
    }

    if (is_body_ && &primitive != &kPrint && has_effect(primitive, {}))
      fail("it cannot be inside a branch or a loop");
    const OwnedAttributes attributes =
        primitive.attributes == nullptr
            ? OwnedAttributes()
            : decoder_.attributes(*primitive.attributes, field_in(node, "attributes"));
    const Call call = {primitive, operands, attributes.get()};
    check_types("outputs", types, verified_types(call));
    if (&primitive == &kItem) decoder_.check_next_read(&call.get<ItemAttributes>());
    const Node& added = builder.add_node(primitive, std::move(inputs), call.attributes, types);
    values_.insert(values_.end(), added.outputs().begin(), added.outputs().end());
  }

  void add_control(const Primitive& primitive, const Json& attributes, const NodeInputs& inputs,
                   Tensors operands, const TypeList& types) {
    ControlCall call = {primitive, index_in(field_in(attributes, "carried"), operands.size() + 1),
                        boolean_in(field_in(attributes, "reverse")),
                        decoder_.as<std::optional<SymInt>>(field_in(attributes, "max_steps"))};
    for (const Json& body :
         Decoder::entries(field_in(attributes, "bodies"), &primitive == &kCond ? 2 : 1)) {
      call.bodies.push_back(
          std::make_shared<const Subgraph>(GraphReader(body, decoder_, true).builder.finish()));
    }
    const Closure traced(primitive.name, operands, call);
    check_types("outputs", types, traced.code->result_types());

    Values sources;
    for (const Node::Input& input : inputs) sources.push_back(std::get<Value>(input));
    const Values outputs = inline_graph(traced.code->graph(), sources,
                                        [&](OldNode& old) { return copy_node(builder, old); });
    values_.insert(values_.end(), outputs.begin(), outputs.end());
  }

  Decoder& decoder_;
  bool is_body_;
  std::vector<Value> values_;
};

Json json_of(const Metadata& metadata) {
  if (!metadata.contains(kVersionKey) || !metadata.contains(kGraphKey)) {
    fail("it is a safetensors file that holds no graph");
  }
  if (const std::string& version = metadata.at(kVersionKey); version != kGraphVersion) {
    fail("its format is version ", shown(version), ", and this release reads up to ",
         kGraphVersion);
  }
  return parse_json(metadata.at(kGraphKey));
}

Signature signature_of(const Json& json, const Graph& graph, Decoder& decoder) {
  Signature signature({}, decoder.as<Shape>(field_in(json, "integers")));
  decoder.check_symbols(signature.integers, 'k');
  const Json::array_t& strides = Decoder::entries(field_in(json, "strides"), graph.inputs().size());
  for (size_t i = 0; i < strides.size(); ++i) {
    const Signature::Input input = {graph.type(graph.inputs()[i]),
                                    decoder.as<std::optional<Shape>>(strides[i])};
    decoder.check_symbols(input.type.shape, 's');
    decoder.check_symbols(input.strides.value_or(Shape()), 't');
    signature.inputs.push_back(input);
  }
  return signature;
}

std::vector<Tensor> captures_of(const Json& json, const Graph& graph, Decoder& decoder) {
  std::vector<Tensor> captured;
  for (const Json& name : Decoder::entries(field_in(json, "captured"), graph.captures().size())) {
    const TensorType& type = graph.type(graph.captures()[captured.size()]);
    captured.push_back(decoder.as<Tensor>(name).to(type.device));
    check_types("captures", {captured.back().type()}, {type});
  }
  return captured;
}

}  // namespace

io::LoadedGraph graph_of(const Safetensors& file) {
  const Json json = json_of(file.metadata);
  const Suspend plain(nullptr);
  Decoder decoder(json, file.tensors);
  GraphReader reader(json, decoder, /*is_body=*/false);
  decoder.check_next_read(nullptr);
  const Graph& graph = reader.builder.graph();
  std::vector<size_t> written;
  for (const Json& write : list_in(field_in(json, "writes"))) {
    const Json::array_t& pair = Decoder::entries(write, 2);
    written.push_back(index_in(pair[0], graph.source_count()));
    const Value target = reader.value_of(pair[0]);
    const Value value = reader.value_of(pair[1]);
    check_types("writes", {graph.type(value)}, {graph.type(target)});
    reader.builder.add_write(target, value);
  }
  Signature signature = signature_of(json, graph, decoder);
  std::vector<Tensor> captured = captures_of(json, graph, decoder);
  reader.builder.set_symbols(decoder.symbols());
  return io::LoadedGraph(std::shared_ptr<const LoadedProgram>(new LoadedProgram{
      std::move(signature), std::move(captured), std::move(written), reader.builder.finish()}));
}

}  // namespace internal::stored

namespace io {
using namespace internal;

LoadedGraph load_graph(const std::filesystem::path& path) {
  return stored::read_file("load_graph", path, [](const stored::Input& input) {
    const stored::SafetensorsFile file(input);
    return stored::graph_of({file.load({}, /*map=*/false), file.metadata()});
  });
}

const Graph& LoadedGraph::graph() const { return program_->graph; }
const std::vector<Tensor>& LoadedGraph::captures() const { return program_->captured; }

std::vector<Tensor> LoadedGraph::call(Tensors inputs, const Shape& integers) const {
  constexpr const char* kOp = "a loaded graph";
  const Signature& signature = program_->signature;
  if (inputs.size() != signature.inputs.size() || integers.size() != signature.integers.size()) {
    fail(kOp, " takes ", signature.inputs.size(), " tensors and ", signature.integers.size(),
         " SymInts, and got ", inputs.size(), " and ", integers.size());
  }
  const TensorList sources = list_of(inputs, program_->captured);
  SymbolValues sizes(graph().symbols());
  std::string why;
  if (!signature.match(sources, integers, /*strict=*/false, sizes, &why)) fail(kOp, ": ", why);
  if (!program_->written.empty() && !overlap_pattern(sources).empty()) {
    fail(kOp, ": it writes, and so takes no tensors that share memory");
  }
  TensorList results;
  try {
    results = program_->interpreter.dispatch(sources, sizes);
  } catch (const SizeCheckError& error) {
    rewind(error.draws);
    throw;
  }
  TensorList final_values(results.begin() + graph().outputs().size(), results.end());
  results.resize(graph().outputs().size());
  results =
      commit(kOp, sources, std::move(results), {}, program_->written, std::move(final_values));
  return {results.begin(), results.end()};
}

}  // namespace io
}  // namespace lamina
