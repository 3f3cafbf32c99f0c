#include "lamina/io/onnx/op.h"

#include <algorithm>
#include <limits>

#include "lamina/core/base/fork.h"
#include "lamina/io/files/errors.h"
#include "lamina/io/onnx.h"
#include "lamina/io/onnx/stored_tensors.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/promotion.h"

namespace lamina::internal::onnx {
namespace {

template <class T>
const T& only(const std::vector<T>& list, std::string_view name, const char* kind) {
  if (list.size() != 1) fail("the attribute ", name, " must be one ", kind);
  return list[0];
}

}  // namespace

const Value& Call::value(size_t i) const {
  if (!has(i)) fail("input ", i, " is missing");
  return inputs[i];
}

std::vector<Tensor> Call::tensors(size_t first) const {
  std::vector<Tensor> all;
  for (size_t i = first; i < inputs.size(); ++i) all.push_back((*this)[i]);
  return all;
}

Tensor Call::ranked(size_t i, int64_t least, int64_t most) const {
  Tensor x = (*this)[i];
  if (x.dim() < least) fail("input ", i, " needs at least ", least, " dims, and is ", x.type());
  if (x.dim() > most) fail("input ", i, " may have at most ", most, " dims, and is ", x.type());
  return x;
}

const Attribute* Call::find(std::string_view name) const {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (const Attribute* found = find(name)) return only(found->integers, name, "integer");
  if (!otherwise) fail("the attribute ", name, " is missing");
  return *otherwise;
}

bool Call::flag(std::string_view name, bool otherwise) const {
  return integer(name, otherwise) != 0;
}

double Call::number(std::string_view name, double otherwise) const {
  const Attribute* found = find(name);
  return found != nullptr ? only(found->numbers, name, "floating-point number") : otherwise;
}

Shape Call::integers(std::string_view name, const Shape& otherwise) const {
  const Attribute* found = find(name);
  return found != nullptr ? Shape(found->integers) : otherwise;
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const Attribute* found = find(name);
  if (found == nullptr) return *choices.begin();
  const std::string& word = only(found->words, name, "string");
  if (std::find(choices.begin(), choices.end(), word) == choices.end()) {
    refuse(text("the ", name, " ", stored::shown(word)));
  }
  return word;
}

DType Call::dtype(std::string_view name, std::optional<DType> otherwise) const {
  const int64_t type = otherwise ? integer(name, 0) : integer(name);
  const std::optional<DType> named = type == 0 ? otherwise : dtype_numbered(type);
  if (!named) refuse(describe_type(type));
  return replaced(*named, frame.program.floats);
}

const Graph& Call::graph(std::string_view name) const {
  const Attribute* found = find(name);
  if (found == nullptr || !found->graph) fail("the attribute ", name, " must be a graph");
  return *found->graph;
}

int64_t Call::axis(const Tensor& x, std::optional<int64_t> otherwise) const {
  return dim_of(integer("axis", otherwise), x.dim());
}

std::optional<Shape> Call::list(size_t i, std::string_view name) const {
  if (has(i)) return inputs[i].read_sizes();
  return find(name) != nullptr ? std::optional(integers(name)) : std::nullopt;
}

Op Op::folding(SizeRule rule) const {
  Op op = *this;
  op.folds = true;
  op.on_sizes = rule;
  return op;
}

Op Op::moving(size_t count) const {
  Op op = folding();
  op.moved = count;
  return op;
}

Op Op::with_settings(size_t first, size_t last) const {
  Op op = *this;
  op.settings = {first, last + 1};
  return op;
}

Values Op::run(const Call& call) const {
  if (const Unary* f = std::get_if<Unary>(&function)) return {(*f)(call[0])};
  if (const Single* f = std::get_if<Single>(&function)) return {(*f)(call)};
  return std::get<General>(function)(call);
}

const Op* find_op(std::string_view name) {
  const auto& ops = lasting([] {
    std::map<std::string_view, Op> all;
    for (const auto family :
         {attention_ops, control_ops, elementwise_ops, indexing_ops, layer_ops, quantization_ops,
          recurrent_ops, reduction_ops, sampling_ops, shape_ops, window_ops}) {
      for (const Op& op : family()) all.emplace(op.name, op);
    }
    return all;
  });
  const auto found = ops.find(name);
  return found == ops.end() ? nullptr : &found->second;
}

void refuse(std::string_view feature) {
  fail<io::UnsupportedModelError>("Lamina does not support ", feature);
}

int64_t dim_of(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail<IndexError>("the axis ", axis, " is out of range for ", rank, " dims");
  return axis < 0 ? axis + rank : axis;
}

Tensor wide(const Tensor& x) { return x.defined() ? widened(x) : x; }

Tensor along_dim(const Tensor& vector, int64_t dim, int64_t rank) {
  return along(vector, dim_of(dim, rank), rank);
}

std::pair<Scalar, Scalar> extremes_of(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> std::pair<Scalar, Scalar> {
    if constexpr (std::is_integral_v<T>) {
      return {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    } else {
      return {-std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
    }
  });
}

}  // namespace lamina::internal::onnx
