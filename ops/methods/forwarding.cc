// The methods of Tensor that only forward to a free function.
#include "lamina/ops/assemble.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/views.h"

namespace lamina {

Tensor Tensor::to(const TensorOptions& options) const {
  const internal::ConvertAttributes target{options.dtype.value_or(dtype()),
                                           options.device.value_or(device())};
  if (target.dtype == dtype() && target.device == device()) return *this;
  if (lamina::is_complex(target.dtype) && !is_complex()) {
    return internal::joined_parts(
        internal::parts_of(to({internal::real_dtype(target.dtype), target.device})));
  }
  return internal::dispatch(internal::kConvert, {*this}, target);
}

Tensor Tensor::t() const {
  if (dim() > 2)
    internal::fail("t: needs at most 2 dims, and got ", type(), ". Use mT() or transpose().");
  return transpose(0, -1);
}

Tensor Tensor::mT() const {
  internal::check_rank_at_least("mT", *this, 2);
  return transpose(-2, -1);
}

Tensor Tensor::operator[](SymInt index) const { return select(0, index); }
Tensor Tensor::expand_as(const Tensor& other) const { return expand(other.shape()); }
Tensor Tensor::contiguous() const { return lamina::contiguous(*this); }
Tensor Tensor::clone() const { return lamina::clone(*this); }
Tensor Tensor::detach() const { return lamina::detach(*this); }
Tensor Tensor::select(int64_t dim, SymInt index) const { return lamina::select(*this, dim, index); }
Tensor Tensor::slice(int64_t dim, std::optional<SymInt> start, std::optional<SymInt> end,
                     SymInt step) const {
  return lamina::slice(*this, dim, start, end, step);
}
Tensor Tensor::narrow(int64_t dim, SymInt start, SymInt length) const {
  return lamina::narrow(*this, dim, start, length);
}
Tensor Tensor::view(const Shape& shape) const { return lamina::view(*this, shape); }
Tensor Tensor::reshape(const Shape& shape) const { return lamina::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return lamina::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::unflatten(int64_t dim, const Shape& sizes) const {
  return lamina::unflatten(*this, dim, sizes);
}
Tensor Tensor::squeeze() const { return lamina::squeeze(*this); }
Tensor Tensor::squeeze(const Dims& dims) const { return lamina::squeeze(*this, dims); }
Tensor Tensor::unsqueeze(int64_t dim) const { return lamina::unsqueeze(*this, dim); }
Tensor Tensor::expand(const Shape& shape) const { return lamina::expand(*this, shape); }
Tensor Tensor::permute(const Dims& dims) const { return lamina::permute(*this, dims); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  return lamina::transpose(*this, dim0, dim1);
}
Tensor Tensor::movedim(const Dims& source, const Dims& destination) const {
  return lamina::movedim(*this, source, destination);
}
Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  return lamina::diagonal(*this, offset, dim1, dim2);
}
Tensor Tensor::unfold(int64_t dim, SymInt size, SymInt step) const {
  return lamina::unfold(*this, dim, size, step);
}
std::vector<Tensor> Tensor::unbind(int64_t dim) const { return lamina::unbind(*this, dim); }
std::vector<Tensor> Tensor::split(SymInt size, int64_t dim) const {
  return lamina::split(*this, size, dim);
}
std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  return lamina::chunk(*this, chunks, dim);
}
Tensor Tensor::abs() const { return lamina::abs(*this); }
Tensor Tensor::neg() const { return lamina::neg(*this); }
Tensor Tensor::exp() const { return lamina::exp(*this); }
Tensor Tensor::log() const { return lamina::log(*this); }
Tensor Tensor::sin() const { return lamina::sin(*this); }
Tensor Tensor::cos() const { return lamina::cos(*this); }
Tensor Tensor::tanh() const { return lamina::tanh(*this); }
Tensor Tensor::sigmoid() const { return lamina::sigmoid(*this); }
Tensor Tensor::relu() const { return lamina::relu(*this); }
Tensor Tensor::sqrt() const { return lamina::sqrt(*this); }
Tensor Tensor::rsqrt() const { return lamina::rsqrt(*this); }
Tensor Tensor::square() const { return lamina::square(*this); }
Tensor Tensor::reciprocal() const { return lamina::reciprocal(*this); }
Tensor Tensor::add(const Operand& other) const { return lamina::add(*this, other); }
Tensor Tensor::sub(const Operand& other) const { return lamina::sub(*this, other); }
Tensor Tensor::mul(const Operand& other) const { return lamina::mul(*this, other); }
Tensor Tensor::div(const Operand& other) const { return lamina::div(*this, other); }
Tensor Tensor::pow(const Operand& exponent) const { return lamina::pow(*this, exponent); }
Tensor Tensor::clamp(const std::optional<Operand>& min, const std::optional<Operand>& max) const {
  return lamina::clamp(*this, min, max);
}
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return lamina::masked_fill(*this, mask, value);
}
Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return lamina::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return lamina::mean(*this, dims, keepdim);
}
Tensor Tensor::prod(const Dims& dims, bool keepdim) const {
  return lamina::prod(*this, dims, keepdim);
}
Tensor Tensor::amax(const Dims& dims, bool keepdim) const {
  return lamina::amax(*this, dims, keepdim);
}
Tensor Tensor::amin(const Dims& dims, bool keepdim) const {
  return lamina::amin(*this, dims, keepdim);
}
Tensor Tensor::all(const Dims& dims, bool keepdim) const {
  return lamina::all(*this, dims, keepdim);
}
Tensor Tensor::any(const Dims& dims, bool keepdim) const {
  return lamina::any(*this, dims, keepdim);
}
Tensor Tensor::max() const { return lamina::max(*this); }
Tensor Tensor::min() const { return lamina::min(*this); }
Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return lamina::argmax(*this, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim) const {
  return lamina::argmin(*this, dim, keepdim);
}
Tensor Tensor::cumsum(int64_t dim) const { return lamina::cumsum(*this, dim); }
Tensor Tensor::softmax(int64_t dim) const { return lamina::softmax(*this, dim); }
Tensor Tensor::matmul(const Tensor& other) const { return lamina::matmul(*this, other); }
Tensor Tensor::dot(const Tensor& other) const { return lamina::dot(*this, other); }
Tensor Tensor::flip(const Dims& dims) const { return lamina::flip(*this, dims); }
Tensor Tensor::repeat(const Shape& repeats) const { return lamina::repeat(*this, repeats); }

}  // namespace lamina
