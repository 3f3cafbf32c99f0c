#include "lamina/io/onnx/linker.h"

#include <algorithm>
#include <unordered_map>

#include "lamina/io/onnx/op.h"
#include "lamina/io/onnx/stored_tensors.h"
#include "lamina/ops/factories.h"

namespace lamina::internal::onnx {
namespace {

using stored::shown;

// Functions that call functions can expand to exponentially many nodes. This is about how many more
// bytes the expansion may take than the file's own size accounts for.
constexpr int64_t kExpansionBytes = int64_t{64} << 20;

// The names that a graph or the body of a function defines.
struct Scope {
  // A function's attribute, and the scope in which its names are looked up if it is a graph.
  struct Argument {
    const proto::Attribute* attribute = nullptr;
    const Scope* scope = nullptr;
  };
  using Arguments = std::map<std::string_view, Argument>;

  Slot find(std::string_view name) const {
    if (name.empty()) return kAbsent;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end())
        return found->second;
    }
    fail("the value ", shown(name), " is used before anything defines it");
  }

  void define(std::string_view name, Slot slot) {
    if (!name.empty() && !slots.emplace(name, slot).second)
      fail("the value ", shown(name), " is defined twice");
  }

  // What an attribute of a node here stands for. It is null if the function's caller gave none.
  Argument resolve(const proto::Attribute& attribute) const {
    if (attribute.reference.empty()) return {&attribute, this};
    const auto found = arguments->find(attribute.reference);
    return found == arguments->end() ? Argument() : found->second;
  }

  const Scope* outer;
  const Arguments* arguments;
  int64_t opset;
  std::unordered_map<std::string_view, Slot> slots;
};

// An op's name is printed as it stands if it is plain.
std::string op_name(const proto::Node& node) {
  const std::string name =
      node.domain.empty() ? std::string(node.op) : text(node.domain, '.', node.op);
  std::string quoted = shown(name);
  return !name.empty() && quoted.size() == name.size() + 2 ? name : quoted;
}

class Linker {
 public:
  Linker(const proto::Model& model, std::optional<DType> floats)
      : budget_(kExpansionBytes + 64 * std::ssize(*model.bytes)) {
    out_.program.floats = floats;
    out_.program.constants.emplace_back();
    for (const proto::Function& f : model.functions)
      functions_[{f.domain, f.name, f.overload}] = &f;
  }

  Linked run(const proto::Model& model) && {
    const Scope::Arguments none;
    Scope scope = {nullptr, &none, model.opset, {}};
    Graph& graph = out_.program.graph;
    define_initializers(model.graph, scope);
    out_.initializer_count = out_.tensors.size();
    std::set<std::string_view> inputs;
    for (const proto::Port& port : model.graph.inputs) {
      if (!inputs.insert(port.name).second) fail("it has two inputs named ", shown(port.name));
      // Older files list their initializers as inputs too.
      if (scope.slots.contains(port.name)) continue;
      scope.define(port.name, graph.inputs.emplace_back(new_slot()));
      out_.summary.inputs.push_back(described(port));
    }
    link_body(model.graph, scope, graph);
    for (const proto::Port& port : model.graph.outputs)
      out_.summary.outputs.push_back(described(port));
    out_.summary.opset = model.opset;
    out_.summary.unsupported.assign(unsupported_.begin(), unsupported_.end());
    return std::move(out_);
  }

 private:
  void spend(size_t bytes) {
    if ((budget_ -= static_cast<int64_t>(bytes)) < 0)
      fail("its functions expand to too many nodes");
  }

  void spend_on(const std::vector<std::string_view>& names) {
    for (const std::string_view name : names) spend(sizeof(Value) + name.size());
  }

  Slot new_slot(Value constant = {}) {
    out_.program.constants.push_back(std::move(constant));
    return out_.program.constants.size() - 1;
  }

  std::optional<DType> checked_dtype(int64_t type) {
    const std::optional<DType> dtype = dtype_numbered(type);
    if (dtype) return replaced(*dtype, out_.program.floats);
    unsupported_.insert(describe_type(type));
    return std::nullopt;
  }

  io::OnnxPort described(const proto::Port& port) {
    if (port.other_kind != nullptr)
      unsupported_.insert(text(port.other_kind, " as an input or output of the model"));
    io::OnnxPort result = {
        std::string(port.name), port.type == 0 ? std::nullopt : checked_dtype(port.type), {}};
    if (!port.dims) return result;
    std::vector<io::OnnxDim>& dims = result.dims.emplace();
    for (const proto::Dim& dim : *port.dims) dims.push_back({dim.size, std::string(dim.name)});
    return result;
  }

  // A tensor in a function has one slot for all calls.
  Slot slot_of(const proto::Tensor& x) {
    Slot& slot = tensor_slots_[&x];
    if (slot != kAbsent) return slot;
    checked_dtype(x.type);
    out_.tensors.push_back(&x);
    return slot = out_.tensor_slots.emplace_back(new_slot());
  }

  void define_initializers(const proto::Graph& graph, Scope& scope) {
    spend_on(graph.sparse_initializers);
    for (const proto::Tensor& x : graph.initializers) {
      spend_on({x.name});
      scope.define(x.name, slot_of(x));
    }
    for (const std::string_view name : graph.sparse_initializers) {
      unsupported_.insert("sparse initializers");
      scope.define(name, new_slot());
    }
  }

  void link_nodes(const std::vector<proto::Node>& nodes, Scope& scope, Graph& graph) {
    if (++depth_ > proto::kMaxDepth) {
      fail("its functions call themselves, or nest with its graphs more than ", proto::kMaxDepth,
           " deep");
    }
    for (const proto::Node& node : nodes) {
      spend(sizeof(Node) + node.name.size() + node.domain.size() + node.op.size() +
            node.overload.size());
      spend_on(node.inputs);
      spend_on(node.outputs);
      for (const proto::Attribute& a : node.attributes)
        spend(sizeof(Attribute) + a.name.size() + a.reference.size());
      const std::vector<Slot> outputs = link_node(node, scope, graph);
      if (outputs.size() < node.outputs.size()) {
        fail("the node ", shown(node.name), " has ", node.outputs.size(), " outputs, and ",
             op_name(node), " gives ", outputs.size());
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) scope.define(node.outputs[i], outputs[i]);
    }
    --depth_;
  }

  void link_body(const proto::Graph& source, Scope& scope, Graph& graph) {
    link_nodes(source.nodes, scope, graph);
    for (const proto::Port& port : source.outputs) {
      spend_on({port.name});
      graph.outputs.push_back(scope.find(port.name));
    }
  }

  std::shared_ptr<Graph> link_subgraph(const proto::Graph& source, const Scope& outer) {
    auto graph = std::make_shared<Graph>();
    Scope scope = {&outer, outer.arguments, outer.opset, {}};
    define_initializers(source, scope);
    for (const proto::Port& port : source.inputs) {
      spend_on({port.name});
      scope.define(port.name, graph->inputs.emplace_back(new_slot()));
    }
    link_body(source, scope, *graph);
    return graph;
  }

  std::vector<Slot> expand(const proto::Function& f, const proto::Node& call,
                           const std::vector<Slot>& inputs, const Scope& caller, Graph& graph) {
    if (inputs.size() > f.inputs.size()) {
      fail("the function ", op_name(call), " takes ", f.inputs.size(), " inputs, and is given ",
           inputs.size());
    }
    spend_on(f.inputs);
    spend_on(f.outputs);
    Scope::Arguments arguments;
    Scope scope = {nullptr, &arguments, f.opset == 0 ? caller.opset : f.opset, {}};
    for (const proto::Attribute& a : f.defaults) {
      spend_on({a.name});
      arguments[a.name] = {&a, &scope};
    }
    for (const proto::Attribute& a : call.attributes) {
      if (const Scope::Argument given = caller.resolve(a); given.attribute != nullptr)
        arguments[a.name] = given;
    }
    for (size_t i = 0; i < f.inputs.size(); ++i)
      scope.define(f.inputs[i], i < inputs.size() ? inputs[i] : kAbsent);
    link_nodes(f.nodes, scope, graph);
    std::vector<Slot> outputs;
    for (const std::string_view name : f.outputs) outputs.push_back(scope.find(name));
    return outputs;
  }

  Attribute link_attribute(std::string_view name, const Scope::Argument& argument) {
    const proto::Attribute& source = *argument.attribute;
    spend(sizeof(Scalar) * (source.integers.size() + source.numbers.size()));
    spend_on(source.words);
    const bool is_type =
        name == "to" || name == "dtype" || name == "output_dtype" || name == "output_datatype";
    if (is_type && source.integers.size() == 1 && source.integers[0] != 0)
      checked_dtype(source.integers[0]);
    return {std::string(name),
            source.integers,
            source.numbers,
            {source.words.begin(), source.words.end()},
            source.tensor ? slot_of(*source.tensor) : kAbsent,
            source.graph ? link_subgraph(*source.graph, *argument.scope) : nullptr};
  }

  Slot link_constant(const Node& node) {
    if (node.attributes.size() != 1)
      fail("the Constant ", shown(node.name), " must have one attribute");
    const Attribute& a = node.attributes[0];
    if (a.tensor != kAbsent) return a.tensor;
    Tensor list;
    if (a.name == "value_int" || a.name == "value_ints") {
      list = tensor(a.integers, DType::kInt64);
    } else if (a.name == "value_float" || a.name == "value_floats") {
      list = replaced(tensor(a.numbers, DType::kFloat32), out_.program.floats);
    } else {
      unsupported_.insert(text("Constant with the attribute ", shown(a.name)));
      return new_slot();
    }
    return new_slot(Value::constant(a.name.ends_with('s') ? list : list.reshape({})));
  }

  // Null, with a note of the reason, if Lamina lacks it.
  const Op* checked_op(const proto::Node& node, int64_t opset) {
    const Op* op = node.domain.empty() ? find_op(node.op) : nullptr;
    if (op == nullptr) {
      unsupported_.insert(op_name(node));
    } else if (opset <= 0) {
      fail("it uses ", op->name, ", and imports no version of the standard ops");
    } else if (opset < op->since) {
      unsupported_.insert(
          text(op->name, " of opset ", opset, " (it needs ", op->since, " or later)"));
    } else if (opset > kNewestOpset) {
      unsupported_.insert(text("opset ", opset, " (the newest is ", kNewestOpset, ")"));
    }
    return op;
  }

  // Gives the slots of the node's outputs. Only a node that computes something joins the graph.
  std::vector<Slot> link_node(const proto::Node& source, const Scope& scope, Graph& graph) {
    Node node = {
        .opset = scope.opset,
        .name = std::string(source.name.empty() && !source.outputs.empty() ? source.outputs[0]
                                                                           : source.name)};
    for (const std::string_view name : source.inputs) node.inputs.push_back(scope.find(name));
    if (const auto f = functions_.find({source.domain, source.op, source.overload});
        f != functions_.end()) {
      return expand(*f->second, source, node.inputs, scope, graph);
    }
    ++out_.summary.ops[op_name(source)];
    for (const proto::Attribute& a : source.attributes) {
      if (const Scope::Argument given = scope.resolve(a); given.attribute != nullptr) {
        node.attributes.push_back(link_attribute(a.name, given));
      }
    }
    if (source.domain.empty() && source.op == "Identity") return node.inputs;
    if (source.domain.empty() && source.op == "Constant") return {link_constant(node)};
    for (const std::string_view name : source.outputs)
      node.outputs.push_back(name.empty() ? kAbsent : new_slot());
    node.op = checked_op(source, scope.opset);
    if (node.op == nullptr) return node.outputs;
    for (size_t i = node.op->settings.first;
         i < std::min(node.op->settings.second, node.inputs.size()); ++i)
      out_.settings.insert(node.inputs[i]);
    return graph.nodes.emplace_back(std::move(node)).outputs;
  }

  Linked out_;
  // By domain, name and overload.
  std::map<std::array<std::string_view, 3>, const proto::Function*> functions_;
  std::map<const proto::Tensor*, Slot> tensor_slots_;
  std::set<std::string> unsupported_;
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace

Linked link(const proto::Model& model, std::optional<DType> floats) {
  return Linker(model, floats).run(model);
}

}  // namespace lamina::internal::onnx
