#include "lamina/core/tensor.h"

#include <algorithm>

#include "lamina/core/cell.h"

namespace lamina {
namespace internal {
namespace {

int64_t wrap_dim(const char* op, int64_t dim, int64_t count, const Tensor& x) {
  if (dim < -count || dim >= count) {
    fail<IndexError>(op, ": dim ", dim, " is out of range for ", x.type(), ": it must lie in [",
                     -count, ", ", count - 1, "]");
  }
  return dim < 0 ? dim + count : dim;
}

}  // namespace

int64_t normalize_dim(const char* op, int64_t dim, const Tensor& x) {
  return wrap_dim(op, dim, std::max<int64_t>(x.dim(), 1), x);
}

int64_t normalize_new_dim(const char* op, int64_t dim, const Tensor& x) {
  return wrap_dim(op, dim, x.dim() + 1, x);
}

Dims normalize_dims(const char* op, const Dims& dims, const Tensor& x) {
  Dims result;
  for (const int64_t given : dims) {
    const int64_t dim = normalize_dim(op, given, x);
    if (std::find(result.begin(), result.end(), dim) != result.end()) {
      fail(op, ": the dims ", dims, " name dim ", dim, " of ", x.type(), " twice");
    }
    result.push_back(dim);
  }
  return result;
}

void TensorImpl::become(const Tensor& view) {
  const uint32_t handles = references.count();
  void* const memory = dynamic_cast<void*>(this);
  this->~TensorImpl();
  view.impl().move_to(memory)->references.set(handles);
}

void TensorImpl::fail_rank(const TensorType& type) {
  fail("a tensor would have ", rank(type.shape), " dims, those of vmap included: the limit is ",
       kMaxRank);
}

}  // namespace internal

void Tensor::note_use() const {
  if (!defined()) {
    internal::fail(
        "an undefined tensor was used: it was default-constructed or moved from, or stands for a "
        "member of a file that no dtype holds");
  }
  pointer()->used = true;
}

SymInt Tensor::size(int64_t dim) const {
  if (shape().empty()) internal::fail<IndexError>("size: ", type(), " has no dims");
  return shape()[internal::normalize_dim("size", dim, *this)];
}

Shape Tensor::strides() const { return internal::layout_of(*this).strides; }

bool Tensor::is_contiguous() const { return internal::is_contiguous(shape(), strides()); }

}  // namespace lamina
