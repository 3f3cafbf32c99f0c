#include "lamina/test/onnx/writer.h"

#include <protozero/pbf_writer.hpp>

#include "lamina/io/tensors/elements.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina::test::onnx {
namespace {

std::string fields(uint32_t number, const Names& names) {
  std::string all;
  for (const std::string& name : names) all += field(number, name);
  return all;
}

std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + value);
}

Tensor irregular(const Shape& shape) {
  return sin(square(arange(internal::product(shape)) + 1.5)).reshape(shape);
}

std::string around(const std::string& body) {
  return model(input("x", kFloat, {"n", "4"}) + body + output("y"));
}

}  // namespace

std::string field(uint32_t number, const std::string& bytes) {
  std::string out;
  protozero::pbf_writer(out).add_bytes(number, bytes);
  return out;
}

std::string field(uint32_t number, int64_t value) {
  std::string out;
  protozero::pbf_writer(out).add_int64(number, value);
  return out;
}

std::string input(const std::string& name, int64_t type, const Names& dims) {
  std::string shape;
  for (const std::string& dim : dims)
    shape += field(1, std::isdigit(dim[0]) != 0 ? field(1, std::stoll(dim)) : field(2, dim));
  return field(
      11, field(1, name) + (type == 0 ? "" : field(2, field(1, field(1, type) + field(2, shape)))));
}

std::string output(const std::string& name) { return field(12, field(1, name)); }

std::string initializer(const std::string& name, const Tensor& x) {
  std::string out =
      field(8, name) +
      field(2, x.is_floating_point() ? kFloat : (x.dtype() == DType::kBool ? kBool : kInt64));
  for (const int64_t size : x.shape()) out += field(1, size);
  return field(5, out + field(9, std::string(internal::stored::bytes_of(x.clone()))));
}

std::string external(const std::string& name, int64_t size, const std::string& location,
                     int64_t offset) {
  return field(5, field(8, name) + field(2, kFloat) + field(1, size) + field(14, 1) +
                      field(13, field(1, "location") + field(2, location)) +
                      field(13, field(1, "offset") + field(2, std::to_string(offset))));
}

std::string node(const std::string& op, const Names& inputs, const Names& outputs,
                 const std::string& attributes, uint32_t number) {
  const size_t dot = op.rfind('.');
  const std::string name = dot == std::string::npos
                               ? field(4, op)
                               : field(7, op.substr(0, dot)) + field(4, op.substr(dot + 1));
  return field(number, fields(1, inputs) + fields(2, outputs) + name + attributes);
}

std::string integer(const std::string& name, int64_t value) {
  return attribute(name, field(3, value));
}

std::string integers(const std::string& name, const std::vector<int64_t>& values) {
  std::string out;
  protozero::pbf_writer(out).add_packed_int64(8, values.begin(), values.end());
  return attribute(name, out);
}

std::string number(const std::string& name, float value) {
  std::string out;
  protozero::pbf_writer(out).add_float(2, value);
  return attribute(name, out);
}

std::string word(const std::string& name, const std::string& value) {
  return attribute(name, field(4, value));
}

std::string subgraph(const std::string& name, const std::string& graph) {
  return attribute(name, field(6, graph));
}

std::string reference(const std::string& name, const std::string& to) {
  return attribute(name, field(21, to));
}

std::string model(const std::string& graph, int64_t opset) {
  return field(1, 10) + field(8, field(2, opset)) + field(7, graph);
}

std::string function(const std::string& name, const std::string& body) {
  return field(25, field(1, name) + field(10, "my") + field(4, "a") + field(5, "b") + body);
}

// tanh(x wᵀ + bias), reshaped to [2 n] by shape arithmetic.
std::string policy_model() {
  return around(initializer("w", irregular({2, 4})) + initializer("bias", irregular({2})) +
                initializer("zero", tensor(0)) + initializer("two", tensor({2})) +
                node("Gemm", {"x", "w", "bias"}, {"sums"}, integer("transB", 1)) +
                node("Tanh", {"sums"}, {"h"}) + node("Shape", {"x"}, {"shape"}) +
                node("Gather", {"shape", "zero"}, {"rows"}) +
                node("Mul", {"rows", "two"}, {"count"}) + node("Reshape", {"h", "count"}, {"y"}));
}

// The GELU of self-attention over the layer norm of x, each spelt in simpler ops.
std::string attention_model() {
  return around(initializer("two", tensor(2.0)) + initializer("eps", tensor(1e-5)) +
                initializer("one", tensor(1.0)) + initializer("root", tensor(1.41421356237)) +
                initializer("last", tensor({-1})) + node("ReduceMean", {"x", "last"}, {"mean"}) +
                node("Sub", {"x", "mean"}, {"d"}) + node("Pow", {"d", "two"}, {"squares"}) +
                node("ReduceMean", {"squares", "last"}, {"variance"}) +
                node("Add", {"eps", "variance"}, {"radicand"}) +
                node("Sqrt", {"radicand"}, {"spread"}) + node("Div", {"d", "spread"}, {"q"}) +
                node("Transpose", {"q"}, {"k"}) + node("MatMul", {"q", "k"}, {"products"}) +
                node("Div", {"products", "two"}, {"scores"}) + node("Softmax", {"scores"}, {"p"}) +
                node("MatMul", {"p", "x"}, {"a"}) + node("Div", {"a", "root"}, {"scaled"}) +
                node("Erf", {"scaled"}, {"erf"}) + node("Add", {"erf", "one"}, {"gate"}) +
                node("Div", {"a", "two"}, {"half"}) + node("Mul", {"gate", "half"}, {"y"}));
}

// The running sums of the rows of x if its total is positive, and otherwise a function of x.
std::string control_model() {
  const std::string step = input("total") + input("row") + node("Add", {"total", "row"}, {"next"}) +
                           output("next") + output("next");
  const std::string sums = node("Scan", {"start", "x"}, {"", "sums"},
                                integer("num_scan_inputs", 1) + subgraph("body", step)) +
                           output("sums");
  const std::string leaky =
      node("my.Leak", {"x"}, {"leaked"}, number("slope", 0.25)) + output("leaked");
  return around(initializer("start", zeros({4})) + initializer("zero", tensor(0.0)) +
                node("ReduceSum", {"x"}, {"all"}, integer("keepdims", 0)) +
                node("Greater", {"all", "zero"}, {"positive"}) +
                node("If", {"positive"}, {"y"},
                     subgraph("then_branch", sums) + subgraph("else_branch", leaky))) +
         function("Leak", node("LeakyRelu", {"a"}, {"b"}, reference("alpha", "slope"), 7));
}

std::string image_model() {
  return around(initializer("shape", tensor({1, 1, -1, 4})) +
                initializer("kernel", irregular({2, 1, 2, 2})) +
                initializer("scales", tensor({1.0, 1.0, 2.0, 1.5})) +
                initializer("pads", tensor({0, 0, 1, -1, 0, 0, 0, 2})) +
                node("Reshape", {"x", "shape"}, {"image"}) +
                node("Conv", {"image", "kernel"}, {"features"}, integers("pads", {1, 0, 1, 1})) +
                node("Resize", {"features", "", "scales"}, {"larger"}) +
                node("Pad", {"larger", "pads"}, {"padded"}) +
                node("MaxPool", {"padded"}, {"y", "places"},
                     integers("kernel_shape", {2, 2}) + integers("strides", {2, 1})));
}

}  // namespace lamina::test::onnx
