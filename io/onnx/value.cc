#include "lamina/io/onnx/value.h"

#include <algorithm>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina::internal::onnx {
namespace {

// A list that an op reads on the host has an entry for each dim, or for each output.
void check_short(const TensorType& type) {
  constexpr int64_t kLongestList = int64_t{1} << 16;
  if (product(type.shape) > kLongestList) fail(type, " is too long for a list of sizes or scales");
}

}  // namespace

bool Known::is_symbolic() const {
  return std::any_of(elements.begin(), elements.end(),
                     [](const Scalar& x) { return x.is_symbolic(); });
}

Value Value::constant(const Tensor& x) {
  // An empty tensor with long dims does not count as small, since a reduction of it is large.
  int64_t extent = 1;
  for (const int64_t size : x.shape()) {
    extent *= std::clamp<int64_t>(size, 1, kMaxKnownElements + 1);
    if (extent > kMaxKnownElements) return x;
  }
  Known known = {x.type(), {}};
  if (x.is_floating_point()) {
    for (const double each : x.to_vector<double>()) known.elements.emplace_back(each);
    return known;
  }
  for (const int64_t each : x.to_vector<int64_t>())
    known.elements.push_back(x.dtype() == DType::kBool ? Scalar(each != 0) : Scalar(each));
  return known;
}

Value Value::of(const Scalar& number, DType dtype) { return Known{{{}, dtype}, {number}}; }

Value Value::sequence(std::vector<Tensor> entries) {
  Value value;
  value.sequence_ = std::make_shared<const std::vector<Tensor>>(std::move(entries));
  return value;
}

const Scalar* Value::number() const {
  return known_ && known_->type.shape.empty() ? known_->elements.data() : nullptr;
}

const TensorType& Value::type() const {
  if (known_) return known_->type;
  if (!tensor_.defined()) fail("needs a tensor, and got ", sequence_ ? "a sequence" : "no value");
  return tensor_.type();
}

Tensor Value::tensor() const {
  const TensorType& own = type();
  if (!known_) return tensor_;
  if (known_->elements.empty()) return zeros(own.shape, own.dtype);
  if (const Scalar* only = number()) return lamina::tensor(*only, own.dtype);
  const Tensor flat = lamina::tensor(known_->elements, own.dtype);
  return own.shape.size() == 1 ? flat : flat.reshape(own.shape);
}

const std::vector<Tensor>& Value::entries() const {
  if (!sequence_) fail("needs a sequence, and got ", type());
  return *sequence_;
}

Shape Value::read_sizes() const {
  check_short(type());
  Shape sizes;
  if (known_) {
    for (const Scalar& x : known_->elements) {
      sizes.push_back(x.is_symbolic() ? x.to<SymInt>()
                                      : SymInt(std::clamp(x.to<int64_t>(), -kFarthest, kFarthest)));
    }
    return sizes;
  }
  const Tensor flat = clamp(tensor_.to(DType::kInt64), -kFarthest, kFarthest).flatten();
  for (int64_t i = 0, count = flat.size(0); i < count; ++i) sizes.push_back(flat[i].item<SymInt>());
  return sizes;
}

SymInt Value::read_size() const {
  if (product(type().shape) != 1) fail("needs a single number, and got ", type());
  return read_sizes()[0];
}

std::vector<double> Value::read_numbers() const {
  check_short(type());
  if (!known_) return tensor_.to_vector<double>();
  std::vector<double> numbers;
  for (const Scalar& x : known_->elements) numbers.push_back(x.to<double>());
  return numbers;
}

}  // namespace lamina::internal::onnx
