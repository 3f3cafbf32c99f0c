// The record of an ONNX op, and what its function is given. The records are in ops/, by family.
#pragma once

#include <string_view>
#include <variant>

#include "lamina/io/onnx/program.h"

namespace lamina::internal::onnx {

// One node, with the values of its inputs. An accessor throws if what it reads is missing, unless
// it is given a default.
struct Call {
  // Inputs.
  bool has(size_t i) const { return i < inputs.size() && inputs[i].is_present(); }
  const Value& value(size_t i) const;
  Tensor operator[](size_t i) const { return value(i).tensor(); }
  Tensor optional(size_t i) const { return has(i) ? (*this)[i] : Tensor(); }
  // The inputs from `first` on.
  std::vector<Tensor> tensors(size_t first = 0) const;
  // The input, which must have from `least` to `most` dims.
  Tensor ranked(size_t i, int64_t least, int64_t most = kMaxRank) const;

  // Attributes.
  const Attribute* find(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  double number(std::string_view name, double otherwise) const;
  Shape integers(std::string_view name, const Shape& otherwise = {}) const;
  // One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  // An element type, as OnnxOptions::dtype leaves it.
  DType dtype(std::string_view name, std::optional<DType> otherwise = {}) const;
  const Graph& graph(std::string_view name) const;
  // The attribute "axis", as a dim of `x` from 0.
  int64_t axis(const Tensor& x, std::optional<int64_t> otherwise) const;
  // A list that is input `i` in later opsets, and an attribute in earlier ones.
  std::optional<Shape> list(size_t i, std::string_view name) const;

  // Whether the node has this output.
  bool wants(size_t i) const { return i < node.outputs.size() && node.outputs[i] != kAbsent; }

  Frame& frame;
  const Node& node;
  Values inputs;
};

struct Op {
  using Unary = Tensor (*)(const Tensor&);
  using Single = Tensor (*)(const Call&);
  using General = Values (*)(const Call&);
  // One element of the output, from one of each input.
  using SizeRule = Scalar (*)(const Call&, const Shape& operands);

  constexpr Op(const char* name, int64_t since, Unary f) : name(name), since(since), function(f) {}
  constexpr Op(const char* name, int64_t since, Single f) : name(name), since(since), function(f) {}
  constexpr Op(const char* name, int64_t since, General f)
      : name(name), since(since), function(f) {}

  // Each gives a copy with the fields below set.
  Op folding(SizeRule rule = nullptr) const;
  Op moving(size_t count = 1) const;
  Op with_settings(size_t first, size_t last) const;

  Values run(const Call& call) const;

  const char* name;
  // The earliest opset whose meaning the function has.
  int64_t since;
  std::variant<Unary, Single, General> function;
  // Whether it is computed on the host when all its inputs are known. That must be cheap.
  bool folds = false;
  // For known inputs with symbols: its element-wise rule, or how many of its first inputs are data
  // that it only rearranges.
  SizeRule on_sizes = nullptr;
  size_t moved = 0;
  // The half-open range of inputs that are not trained, so an initializer there is no weight.
  std::pair<size_t, size_t> settings;
};

// The newest opset. A later one may give any op another meaning.
inline constexpr int64_t kNewestOpset = 29;

// Null if Lamina lacks this standard op.
const Op* find_op(std::string_view name);

std::vector<Op> attention_ops();
std::vector<Op> control_ops();
std::vector<Op> elementwise_ops();
std::vector<Op> indexing_ops();
std::vector<Op> layer_ops();
std::vector<Op> quantization_ops();
std::vector<Op> recurrent_ops();
std::vector<Op> reduction_ops();
std::vector<Op> sampling_ops();
std::vector<Op> shape_ops();
std::vector<Op> window_ops();

// Throws UnsupportedModelError, for a use of an op that only a call reveals.
[[noreturn]] void refuse(std::string_view feature);

// `axis` as a dim from 0, of a tensor of `rank` dims.
int64_t dim_of(int64_t axis, int64_t rank);

// `x` in the dtype that its arithmetic is done in. An undefined tensor stays so.
Tensor wide(const Tensor& x);

// A vector, shaped to broadcast along `dim` of a tensor of `rank` dims.
Tensor along_dim(const Tensor& vector, int64_t dim, int64_t rank);

// The least and the greatest value of a dtype, which for floating point are infinite.
std::pair<Scalar, Scalar> extremes_of(DType dtype);

}  // namespace lamina::internal::onnx
