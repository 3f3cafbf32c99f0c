// The messages of an ONNX file, with the fields that the loader reads. Their text and raw data are
// views of the file's bytes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/io/files/file.h"

namespace lamina::internal::onnx::proto {

// For graphs within graphs, and for functions that call functions.
inline constexpr int kMaxDepth = 64;

struct Tensor {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> dims;
  // The elements are in one of these four.
  std::optional<std::string_view> raw;
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::map<std::string_view, std::string_view> external;
  bool is_external = false;
};

struct Graph;

// A single number or word is a list of one.
struct Attribute {
  std::string_view name;
  // In a function, the name of the caller's attribute that this one stands for.
  std::string_view reference;
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::vector<std::string_view> words;
  std::unique_ptr<Tensor> tensor;
  std::unique_ptr<Graph> graph;
};

struct Node {
  std::string_view name;
  std::string_view domain;
  std::string_view op;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct Dim {
  std::optional<int64_t> size;
  std::string_view name;
};

struct Port {
  std::string_view name;
  // What it is if it is no tensor, such as "a sequence".
  const char* other_kind = nullptr;
  int64_t type = 0;
  std::optional<std::vector<Dim>> dims;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<std::string_view> sparse_initializers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Function {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> defaults;
  std::vector<Node> nodes;
  // The version of the standard ops, or 0 if it imports none.
  int64_t opset = 0;
};

struct Model {
  std::unique_ptr<const std::string> bytes;
  Graph graph;
  std::vector<Function> functions;
  int64_t opset = 0;
};

// The standard domain, under either of its names, becomes "".
Model read_model(const stored::Input& file);

}  // namespace lamina::internal::onnx::proto
