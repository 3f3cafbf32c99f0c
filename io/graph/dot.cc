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
    // A value that an edit has orphaned has no vertex.
    struct Source {
      std::string name = "?";
      std::string vertex;
    };
    std::vector<Source> sources(graph.value_count());
    const auto declare = [&](Value value, const std::string& name) {
      sources[value.id].name = name;
      return name + ": " + short_type(graph.type(value));
    };
    const auto link = [&](Value value, const std::string& to) {
      if (!sources[value.id].vertex.empty()) edge(sources[value.id].vertex, to, "solid");
    };
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const std::string name = graph.inputs().size() == 1 ? "x" : absl::StrCat("x", i);
      sources[graph.inputs()[i].id].vertex = vertex(declare(graph.inputs()[i], name), "ellipse");
    }
    for (size_t i = 0; i < graph.captures().size(); ++i) {
      const Value capture = graph.captures()[i];
      sources[capture.id].vertex = vertex(declare(capture, absl::StrCat("c", i)), "cylinder");
    }
    if (!graph.guards().empty()) vertex("guards\n" + absl::StrJoin(graph.guards(), "\n"), "note");

    size_t next = 0;
    for (const Node& node : graph.nodes()) {
      std::vector<std::string> operands;
      for (const Node::Input& input : node.inputs()) {
        const Value* value = std::get_if<Value>(&input);
        operands.push_back(value ? sources[value->id].name : text(std::get<Scalar>(input)));
      }
      // The last attributes are the text of the bodies.
      const Graphs bodies = bodies_of(node);
      const std::vector<Attribute> all = node.attributes();
      const SomeAttributes plain = {{all.begin(), all.end() - std::ssize(bodies)}};
      std::string label = call_text(node.primitive(), std::move(operands), plain);
      for (const Value output : node.outputs()) {
        label += "\n" + declare(output, absl::StrCat("%", next++));
      }
      const std::string own = vertex(label, "box");
      for_each_use(node, [&](Value use) { link(use, own); });
      for (const Value output : node.outputs()) sources[output.id].vertex = own;
      for (size_t i = 0; i < bodies.size(); ++i) {
        edge(cluster(all[plain.items.size() + i].name, *bodies[i]), own, "dashed");
      }
    }

    for (const auto& [target, value] : graph.writes()) {
      const std::string own =
          vertex(absl::StrCat("copy_(", sources[target.id].name, ", ", sources[value.id].name, ")"),
                 "box");
      link(target, own);
      link(value, own);
    }
    std::vector<std::string> names;
    for (const Value output : graph.outputs()) names.push_back(sources[output.id].name);
    std::string result = vertex("return " + absl::StrJoin(names, ", "), "ellipse");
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
