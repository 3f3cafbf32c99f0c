// Writes the messages of small ONNX files, for tests. Messages are joined by concatenating them.
#pragma once

#include <string>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::test::onnx {

using Names = std::vector<std::string>;

// ONNX's numbers for element types.
inline constexpr int64_t kFloat = 1;
inline constexpr int64_t kInt64 = 7;
inline constexpr int64_t kBool = 9;

// Any field.
std::string field(uint32_t number, const std::string& bytes);
std::string field(uint32_t number, int64_t value);

// The fields of a graph. A dim is a number or a name, and a port with no type is left open.
std::string input(const std::string& name, int64_t type = 0, const Names& dims = {});
std::string output(const std::string& name);
// `x` is float32, int64 or bool.
std::string initializer(const std::string& name, const Tensor& x);
// A float32 vector in another file.
std::string external(const std::string& name, int64_t size, const std::string& location,
                     int64_t offset = 0);
// An `op` such as "my.Op" has the domain "my". In a function, the node's field is number 7.
std::string node(const std::string& op, const Names& inputs, const Names& outputs,
                 const std::string& attributes = "", uint32_t number = 1);

// The fields of a node.
std::string integer(const std::string& name, int64_t value);
std::string integers(const std::string& name, const std::vector<int64_t>& values);
std::string number(const std::string& name, float value);
std::string word(const std::string& name, const std::string& value);
std::string subgraph(const std::string& name, const std::string& graph);
std::string reference(const std::string& name, const std::string& to);

// The fields of a model. A function has the domain "my", takes "a" and gives "b".
std::string model(const std::string& graph, int64_t opset = 18);
std::string function(const std::string& name, const std::string& body);

// Models that take float32["n", 4] and cover the parts of the format between them.
std::string policy_model();
std::string attention_model();
std::string control_model();
std::string image_model();

}  // namespace lamina::test::onnx
