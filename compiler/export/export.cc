#include "lamina/compiler/export/export.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lamina/compiler/codegen/cpp/text.h"
#include "lamina/compiler/export/routines.h"
#include "lamina/compiler/passes/exact_literals.h"
#include "lamina/core/dense.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/item.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

using absl::StrCat;
using exporting::Texts;

constexpr const char* kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float for friend goto if inline int long main mutable namespace new noexcept not "
    "not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "return short signed sizeof static static_assert static_cast std struct switch template this "
    "thread_local throw true try typedef typeid typename union unsigned using virtual void "
    "volatile wchar_t while xor xor_eq ";

// Splits a qualified name into its namespaces and the function's own name.
Texts parts_of(std::string_view name) {
  Texts parts = absl::StrSplit(std::string(name), "::");
  for (const std::string& part : parts) {
    const auto is_letter = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    if (part.empty() || absl::ascii_isdigit(part[0]) ||
        !std::all_of(part.begin(), part.end(), is_letter) ||
        absl::StrContains(kKeywords, " " + part + " ")) {
      fail("export_cpp: \"", name, "\" cannot name a C++ function");
    }
  }
  return parts;
}

bool is_draw(const Node& node) { return &node.primitive() == &kNextKey; }

void check_exportable(const Program& program, const ExportOptions& options) {
  if (options.vector_bytes != 16 && options.vector_bytes != 32 && options.vector_bytes != 64) {
    fail("export_cpp: vector_bytes must be 16, 32 or 64, and is ", options.vector_bytes);
  }
  const Graph& graph = program.graph;
  if (was_edited(graph)) graph.verify();
  for (size_t id = 0; id < graph.value_count(); ++id) {
    if (const TensorType& type = graph.type({id}); type.device != Device::cpu()) {
      fail("export_cpp: exported code runs on the CPU, and the function has a ", type, " tensor");
    }
  }
  const GeneratorState* generator = nullptr;
  for (const Node& node : graph.nodes()) {
    if (is_draw(node)) {
      const GeneratorState* own = node.raw_attributes().as<KeyAttributes>().generator.get();
      if (generator != nullptr && generator != own)
        fail("export_cpp: the function draws from two generators, and exported code has one");
      generator = own;
    }
    if (&node.primitive() == &kItem) {
      fail("export_cpp: a size depends on data. Use where(), or nonzero_static().");
    }
  }
  for (const Graph::Write& write : graph.writes()) {
    if (std::count(graph.inputs().begin(), graph.inputs().end(), write.target) == 0) {
      fail("export_cpp: the function writes to a captured tensor. Pass it as an argument.");
    }
  }
  for (const Signature::Input& input : program.signature.inputs) {
    if (input.strides && graph.symbols() != nullptr) {
      fail("export_cpp: a symbolic graph must be traced on contiguous tensors, and one was ",
           input);
    }
  }
}

// The captures become constants, which fold, and the key of each draw becomes one more input.
Graph closed(const Graph& graph, const std::vector<Tensor>& captures) {
  GraphBuilder builder;
  std::vector<Value> sources;
  for (const Value input : graph.inputs()) sources.push_back(builder.add_input(graph.type(input)));
  for (const Tensor& x : captures) {
    Tensor values = contiguous(readable("export_cpp", x, "Export outside the transform."));
    if (x.is_complex()) values = as_dense(values)->pairs();
    const Value pairs =
        add_node(builder, kConstant, {}, ConstantAttributes{values}, {values.type()})[0];
    sources.push_back(x.is_complex() ? add_node(builder, kViewAsComplex, {pairs}, {}, {x.type()})[0]
                                     : pairs);
  }
  const auto rule = [&](OldNode& old) {
    return is_draw(old.node) ? Values{builder.add_input(old.types[0])} : copy_node(builder, old);
  };
  const Values results = inline_graph(graph, sources, rule);
  size_t next = 0;
  while (next < graph.outputs().size()) builder.add_output(results[next++]);
  for (const Graph::Write& write : graph.writes()) {
    builder.add_write(
        sources[std::ranges::find(graph.inputs(), write.target) - graph.inputs().begin()],
        results[next++]);
  }
  if (graph.symbols() != nullptr) builder.set_symbols(graph.symbols()->shared_from_this());
  return builder.finish();
}

class Exporter {
 public:
  Exporter(const Program& program, const Symbols* symbols)
      : program_(program), graph_(program.graph), symbols_(symbols), out_(symbols) {
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const Value input = graph_.inputs()[i];
      const bool written =
          std::any_of(graph_.writes().begin(), graph_.writes().end(),
                      [&](const Graph::Write& write) { return write.target == input; });
      sources_.push_back(add_tensor(StrCat("input", i), input, written));
      add_sizes(program.signature.inputs[i].type.shape);
    }
    add_sizes(program.signature.integers);
    if (draws_ > 0) {
      parameters_.insert(parameters_.end(), {"std::uint64_t seed", "std::uint64_t* draws"});
      absl::StrAppend(&notes_, "// seed, draws: the state of a generator. A call adds ", draws_,
                      " to *draws.\n");
    }
    for (const std::string& size : sizes_) parameters_.push_back("std::int64_t " + size);
    for (size_t i = 0; i < program.result_count(); ++i) {
      results_.push_back(add_tensor(StrCat("output", i), graph_.outputs()[i], true));
    }
  }

  ExportedCpp run(Texts name, const ExportOptions& options) {
    const ir::Target target = {options.vector_bytes, options.fma};
    exporting::Routines routines(symbols_, sizes_, target, options.contract);
    const size_t inputs = graph_.inputs().size();
    const std::optional<WidenedGraph> widened = with_exact_literals(graph_, inputs);
    std::vector<Tensor> constants(program_.captured.begin(), program_.captured.end());
    for (size_t i = 0; widened && i < widened->sources.size(); ++i) {
      constants.push_back(constants[widened->sources[i] - inputs].to(DType::kFloat64));
    }
    for (int64_t k = 0; k < draws_; ++k) sources_.push_back(StrCat("bytes_at(key", k, ")"));
    const std::string routine = routines.add(closed(widened ? widened->graph : graph_, constants));
    const std::string inner = "lamina_" + name.back();
    const std::string signature =
        StrCat("bool ", name.back(), "(", absl::StrJoin(parameters_, ", "), ")");
    out_.line(signature, " {");
    out_.line("namespace detail = ", inner, ";");
    write_body(routines, routine);
    name.pop_back();
    const std::string open =
        name.empty() ? "" : StrCat("namespace ", absl::StrJoin(name, "::"), " {\n");
    const std::string close = name.empty() ? "" : "}\n";
    const std::string types = has_complex_ ? "#include <complex>\n" : "";
    std::string includes = types;
    for (const char* header : {"algorithm", "array", "cmath", "cstdint", "cstring", "memory",
                               "numeric", "type_traits", "vector"}) {
      absl::StrAppend(&includes, "#include <", header, ">\n");
    }
    return {
        StrCat(types, "#include <cstdint>\n\n", open, notes_, signature, ";\n", close),
        StrCat("// Written by Lamina. Build it with -O2 ", std::string(ir::kCppFlags), ".\n",
               includes, ir::cpp_prelude(), "\n", open, "namespace {\nnamespace ", inner, " {\n",
               exporting::kHelpers, "\n", routines.text(), entry_, "}\n}\n\n", out_.text(), close)};
  }

 private:
  std::string add_tensor(const std::string& name, Value value, bool written) {
    const TensorType& type = graph_.type(value);
    std::string element = exporting::c_type(real_dtype(type.dtype));
    if (is_complex(type.dtype)) element = StrCat("std::complex<", element, ">");
    has_complex_ = has_complex_ || is_complex(type.dtype);
    parameters_.push_back(StrCat(written ? "" : "const ", element.ends_with("_t") ? "std::" : "",
                                 element, "* ", name));
    Texts dims;
    for (const SymInt size : type.shape)
      dims.push_back(size.is_symbolic() ? symbols_->print(size) : out_.size(size));
    absl::StrAppend(&notes_, "// ", name, ": [", absl::StrJoin(dims, ", "), "]\n");
    return StrCat("bytes_at(", name, ")");
  }

  void add_sizes(const Shape& shape) {
    for (const SymInt size : shape) {
      if (size.is_symbolic()) sizes_.push_back(symbols_->print(size));
    }
  }

  // The exported function forwards to `entry`, which is in the helpers' namespace.
  void write_body(const exporting::Routines& routines, const std::string& routine) {
    Texts names;
    for (const std::string& parameter : parameters_)
      names.push_back(parameter.substr(parameter.rfind(' ') + 1));
    out_.line("return detail::entry(", absl::StrJoin(names, ", "), ");");
    out_.line("}");

    exporting::Writer entry(symbols_);
    entry.line("bool entry(", absl::StrJoin(parameters_, ", "), ") {");
    for (const std::string& size : sizes_) {
      if (size.starts_with('s')) entry.line("if (", size, " < 0) return false;");
    }
    for (const std::string& guard : symbols_ != nullptr ? symbols_->guards() : Texts()) {
      if (absl::StrContains(guard, "..."))
        fail("export_cpp: the guard ", guard, " is nested too deeply");
      entry.line("if (!(", guard, ")) return false;");
      absl::StrAppend(&notes_, "// It needs ", guard, ".\n");
    }
    const std::vector<Value> results = graph_.results();
    for (size_t i = results_.size(); i < results.size(); ++i) {
      entry.line("Block<> value", i, "(", entry.bytes(graph_.type(results[i])), ");");
      results_.push_back(StrCat("Bytes(value", i, ")"));
    }
    for (int64_t k = 0; k < draws_; ++k)
      entry.line("const std::uint64_t key", k, "[] = {seed, *draws + ", k, "};");
    routines.call(entry, routine, sources_, results_);
    if (draws_ > 0) entry.line("*draws += ", draws_, ";");
    size_t next = graph_.outputs().size();
    for (const Graph::Write& write : graph_.writes()) {
      const auto input = std::find(graph_.inputs().begin(), graph_.inputs().end(), write.target);
      entry.line("copy(", sources_[input - graph_.inputs().begin()], ", ", results_[next++], ", ",
                 entry.bytes(graph_.type(write.value)), ");");
    }
    entry.line("return true;");
    entry.line("}");
    entry_ = entry.text();
  }

  const Program& program_;
  const Graph& graph_;
  const Symbols* symbols_;
  const int64_t draws_ = std::ranges::count_if(graph_.nodes(), is_draw);
  exporting::Writer out_;
  Texts parameters_;
  Texts sizes_;
  Texts sources_;
  Texts results_;
  std::string notes_;
  std::string entry_;
  bool has_complex_ = false;
};

}  // namespace

ExportedCpp export_program(const Program& program, std::string_view name,
                           const ExportOptions& options) {
  Texts parts = parts_of(name);
  check_exportable(program, options);
  // Planning adds expressions, and other threads may be running the graph.
  const std::shared_ptr<Symbols> symbols =
      program.graph.symbols() != nullptr ? program.graph.symbols()->copy() : nullptr;
  std::optional<SymbolScope> scope;
  if (symbols != nullptr) scope.emplace(symbols);
  return Exporter(program, symbols.get()).run(std::move(parts), options);
}

}  // namespace lamina::internal
