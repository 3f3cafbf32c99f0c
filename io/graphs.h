// Saving, loading and drawing what make_fx gives.
//
//   io::save_graph("model.graph", make_fx(f, {.mode = TraceMode::kSymbolic})(x));
//   const io::LoadedGraph loaded = io::load_graph("model.graph");
//   Tensor y = loaded(other)[0];
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "lamina/core/tree/tree_key.h"
#include "lamina/graph/graph.h"

namespace lamina {

template <class Outcome, class... Inputs>
class Traced;

namespace internal {
class Program;
namespace stored {

struct LoadedProgram;
void save_program(const std::filesystem::path& path, const Program& program);

template <class T>
concept Argument = holds_tensors<T>() || Integer<T> || std::same_as<T, Shape>;

template <class T>
using Passed = std::conditional_t<Integer<T>, SymInt, const T&>;

}  // namespace stored
}  // namespace internal

namespace io {

// A traced function from a file. It works under every transform and `compile`, and from any thread.
// Copies share their captures.
class LoadedGraph {
 public:
  // Takes the tensors and SymInts of the traced arguments, in order, alone or in any trees. The
  // other host values are constants of the graph: leave them out, and note that any inside a tree
  // are ignored. Gives the tensors of the result, and then of any argument that the function
  // rebound. None is a view. Writes to arguments and captures are made as the function made them.
  template <internal::stored::Argument... Args>
  std::vector<Tensor> operator()(const Args&... args) const {
    const std::tuple<internal::stored::Passed<Args>...> all(args...);
    return call(internal::leaves_of(all), internal::key_of(all).integers());
  }

  // The graph that a call runs.
  const Graph& graph() const;
  // Its own copies of the tensors that the function captured, in the order of Graph::captures.
  const std::vector<Tensor>& captures() const;

  // For Lamina's own use.
  friend void lamina_is_graph(const LoadedGraph& /*self*/) {}
  explicit LoadedGraph(std::shared_ptr<const internal::stored::LoadedProgram> program)
      : program_(std::move(program)) {}

 private:
  std::vector<Tensor> call(internal::Tensors inputs, const Shape& integers) const;

  std::shared_ptr<const internal::stored::LoadedProgram> program_;
};

// Saves the graph with its guards, and the present values of the tensors that it captured. Every
// later release loads the file. A custom function or op is C++ code, and is refused.
template <class Outcome, class... Inputs>
void save_graph(const std::filesystem::path& path, const Traced<Outcome, Inputs...>& traced) {
  internal::stored::save_program(path, traced.program());
}

// Checks every node against its op's contract.
LoadedGraph load_graph(const std::filesystem::path& path);

// The graph in Graphviz's DOT language, with the body of each branch and loop in a box.
std::string to_dot(const Graph& graph);

}  // namespace io
}  // namespace lamina
