// Drawing a graph with Graphviz. Values are named as in the graph's text.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/print.h"
#include "lamina/io/graphs.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina {
namespace internal {
namespace {

// A DOT string that shows `label` as it is. Graphviz refuses very long ones.
std::string dot_string(std::string_view label) {
  constexpr size_t kLongest = 2000;
  std::string out = "\"";
  for (const char c : label) {
    const bool continues_a_character = (c & 0xC0) == 0x80;
    if (out.size() > kLongest && !continues_a_character) return out + "...\"";
    if (c == '\n') {
      out += "\\n";
    } else if (c == '&') {
      out += "&amp;";
    } else {
      if (c == '"' || c == '\\') out += '\\';
      out += static_cast<uint8_t>(c) < ' ' ? ' ' : c;
    }
  }
  return out + '"';
}

struct SomeAttributes {
  std::vector<Attribute> items;
  void list(AttributeList& out) const { out.items = items; }
};

Graphs bodies_of(const Node& node) {
  const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
  return opaque != nullptr ? opaque->graphs() : Graphs();
}

class Drawing {
 public:
  // Returns the vertex of the graph's result.
  std::string draw(const Graph& graph) {
    const std::vector<std::string> names = value_names(graph);
    // By value. One that an edit has orphaned has none.
    std::vector<std::string> vertices(graph.value_count());
    const auto declare = [&](Value value) {
      return names[value.id] + ": " + short_type(graph.type(value));
    };
    const auto link = [&](Value value, const std::string& to) {
      if (!vertices[value.id].empty()) edge(vertices[value.id], to, "solid");
    };
    for (const Value input : graph.inputs()) vertices[input.id] = vertex(declare(input), "ellipse");
    for (const Value x : graph.captures()) vertices[x.id] = vertex(declare(x), "cylinder");
    if (!graph.guards().empty()) vertex("guards\n" + absl::StrJoin(graph.guards(), "\n"), "note");

    for (const Node& node : graph.nodes()) {
      // The last attributes are the text of the bodies.
      const Graphs bodies = bodies_of(node);
      const std::vector<Attribute> all = node.attributes();
      const SomeAttributes plain = {{all.begin(), all.end() - std::ssize(bodies)}};
      std::string label = call_text(node.primitive(), operand_texts(node, names), plain);
      for (const Value output : node.outputs()) label += "\n" + declare(output);
      const std::string own = vertex(label, "box");
      for_each_use(node, [&](Value use) { link(use, own); });
      for (const Value output : node.outputs()) vertices[output.id] = own;
      for (size_t i = 0; i < bodies.size(); ++i) {
        edge(cluster(all[plain.items.size() + i].name, *bodies[i]), own, "dashed");
      }
    }

    for (const auto& [target, value] : graph.writes()) {
      const std::string own =
          vertex(absl::StrCat("copy_(", names[target.id], ", ", names[value.id], ")"), "box");
      link(target, own);
      link(value, own);
    }
    std::vector<std::string> outputs;
    for (const Value output : graph.outputs()) outputs.push_back(names[output.id]);
    std::string result = vertex("return " + absl::StrJoin(outputs, ", "), "ellipse");
    for (const Value output : graph.outputs()) link(output, result);
    return result;
  }

  std::string out;

 private:
  std::string vertex(std::string_view label, const char* shape) {
    std::string name = absl::StrCat("n", count_++);
    absl::StrAppend(&out, indent_, name, " [shape=", shape, ", label=", dot_string(label), "];\n");
    return name;
  }

  void edge(const std::string& from, const std::string& to, const char* style) {
    absl::StrAppend(&out, indent_, from, " -> ", to, " [style=", style, "];\n");
  }

  std::string cluster(const std::string& label, const Graph& body) {
    absl::StrAppend(&out, indent_, "subgraph cluster_", count_++, " {\n");
    indent_ += "  ";
    absl::StrAppend(&out, indent_, "label=", dot_string(label), ";\n");
    std::string result = draw(body);
    indent_.resize(indent_.size() - 2);
    absl::StrAppend(&out, indent_, "}\n");
    return result;
  }

  std::string indent_ = "  ";
  size_t count_ = 0;
};

}  // namespace
}  // namespace internal

std::string io::to_dot(const Graph& graph) {
  internal::Drawing drawing;
  drawing.draw(graph);
  return "digraph {\n  node [fontname=monospace];\n" + drawing.out + "}\n";
}

}  // namespace lamina
