#include "lamina/graph/print.h"

#include <ostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lamina/core/dense.h"
#include "lamina/core/format.h"
#include "lamina/graph/graph.h"

namespace lamina {
namespace internal {
namespace {

constexpr int64_t kLargestConstantShown = 16;

std::string attribute_text(const Tensor& values) {
  if (values.numel() > kLargestConstantShown) {
    // Print a hash, so that graphs with different large constants differ in their text.
    const Dense& dense = *as_dense(values);
    const std::string_view bytes(dense.data<char>(), dense.extent_bytes());
    return absl::StrFormat("<%016x>", std::hash<std::string_view>()(bytes));
  }
  const std::vector<std::string> words = absl::StrSplit(format_values(*as_dense(values), 0),
                                                        absl::ByAnyChar(" \n"), absl::SkipEmpty());
  return absl::StrReplaceAll(absl::StrJoin(words, " "), {{"[ ", "["}, {" ]", "]"}, {" ,", ","}});
}

// A graph inside a node is indented.
std::string attribute_text(const std::string& value) {
  return absl::StrReplaceAll(value.ends_with('\n') ? value.substr(0, value.size() - 1) : value,
                             {{"\n", "\n  "}});
}

template <class T>
std::string attribute_text(const T& value) {
  return text(value);
}

}  // namespace

std::string short_type(const TensorType& type) {
  const std::string plain = text(short_name(type.dtype), type.shape);
  return type.device == Device::cpu() ? plain : text(plain, "@", type.device);
}

std::string call_text(const Primitive& primitive, std::vector<std::string> operands,
                      AttributesRef attributes) {
  for (const Attribute& attribute : attributes.items()) {
    operands.push_back(
        attribute.name + "=" +
        std::visit([](const auto& value) { return attribute_text(value); }, attribute.value));
  }
  return text(primitive.name, "(", absl::StrJoin(operands, ", "), ")");
}

std::vector<std::string> value_names(const Graph& graph) {
  std::vector<std::string> names(graph.value_count(), "?");
  const size_t inputs = graph.inputs().size();
  for (size_t i = 0; i < graph.source_count(); ++i)
    names[graph.source(i).id] =
        i >= inputs ? text("c", i - inputs) : (inputs == 1 ? "x" : text("x", i));
  size_t next = 0;
  for (const Node& node : graph.nodes()) {
    for (const Value output : node.outputs()) names[output.id] = text("%", next++);
  }
  return names;
}

std::vector<std::string> operand_texts(const Node& node, const std::vector<std::string>& names) {
  std::vector<std::string> texts;
  for (const Node::Input& input : node.inputs()) {
    const Value* value = std::get_if<Value>(&input);
    texts.push_back(value != nullptr ? names[value->id] : text(std::get<Scalar>(input)));
  }
  return texts;
}

}  // namespace internal

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  using namespace internal;
  const std::vector<std::string> names = value_names(graph);
  const auto list = [](absl::Span<const Value> values, const auto& show) {
    return absl::StrJoin(values, ", ", [&](std::string* to, Value value) { *to += show(value); });
  };
  const auto name = [&](Value value) { return names[value.id]; };
  const auto type = [&](Value value) { return short_type(graph.type(value)); };
  const auto declaration = [&](Value value) { return name(value) + ": " + type(value); };

  const std::string results = list(graph.outputs(), type);
  out << "graph(" << list(graph.inputs(), declaration) << ") -> "
      << (graph.outputs().size() == 1 ? results : "(" + results + ")") << " {\n";
  for (const Value capture : graph.captures())
    out << "  " << declaration(capture) << " = captured\n";
  for (const std::string& guard : graph.guards()) out << "  guard " << guard << '\n';
  for (const Node& node : graph.nodes()) {
    out << "  " << list(node.outputs(), declaration) << " = "
        << call_text(node.primitive(), operand_texts(node, names), node.raw_attributes()) << '\n';
  }
  for (const Graph::Write& write : graph.writes()) {
    out << "  copy_(" << name(write.target) << ", " << name(write.value) << ")\n";
  }
  return out << "  return" << (graph.outputs().empty() ? "" : " ") << list(graph.outputs(), name)
             << "\n}\n";
}

}  // namespace lamina
