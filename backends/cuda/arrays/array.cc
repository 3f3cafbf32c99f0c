#include "lamina/backends/cuda/arrays/array.h"

#include "lamina/backends/cuda/arrays/map.h"
#include "lamina/backends/cuda/runtime/stream.h"

namespace lamina::internal::gpu {

Array::Array(const Dense& x)
    : data(x.bytes()), dtype(x.dtype()), shape(x.type.shape), strides(x.layout.strides) {}

Array Array::make(const Dims& shape, DType dtype) {
  Tensor owner = Dense::allocate({Shape(shape), dtype, active_stream().gpu.device});
  Array array(*as_dense(owner));
  array.owner = std::move(owner);
  return array;
}

Array Array::number(const Scalar& value, DType dtype) {
  Array array;
  array.dtype = dtype;
  array.number_bits = element_bits(value, compute_dtype(dtype));
  return array;
}

int64_t Array::count() const { return product(Shape(shape)); }

bool Array::is_contiguous() const { return internal::is_contiguous(Shape(shape), Shape(strides)); }

Array Array::restrided(Dims to_shape, Dims to_strides, int64_t offset) const {
  Array view = *this;
  view.shape = std::move(to_shape);
  view.strides = std::move(to_strides);
  view.data += offset * element_size(dtype);
  return view;
}

Array Array::narrowed(int64_t d, int64_t start, int64_t length, int64_t step) const {
  Array view = restrided(shape, strides, length > 0 ? start * stride(d) : 0);
  view.shape[position(d)] = length;
  // With one entry, the step may be any number, however large.
  if (length > 1) view.strides[position(d)] *= step;
  return view;
}

Array Array::selected(int64_t d, int64_t index) const {
  Array view = narrowed(d, index, 1);
  view.shape.erase(view.shape.begin() + position(d));
  view.strides.erase(view.strides.begin() + position(d));
  return view;
}

Array Array::swapped(int64_t a, int64_t b) const {
  Array view = *this;
  std::swap(view.shape[position(a)], view.shape[position(b)]);
  std::swap(view.strides[position(a)], view.strides[position(b)]);
  return view;
}

Array Array::diagonal() const {
  Array view = selected(-1, 0);
  view.shape.back() = std::min(size(-1), size(-2));
  view.strides.back() += stride(-1);
  return view;
}

Array Array::broadcast(const Dims& to) const {
  Dims wide(to.size(), 0);
  for (int64_t back = 1; back <= dim(); ++back) {
    if (size(-back) != 1) wide[to.size() - back] = stride(-back);
  }
  return restrided(to, wide);
}

Array Array::reshaped(const Dims& to) const {
  const std::optional<Shape> same = reshaped_strides(Shape(shape), Shape(strides), Shape(to));
  return same ? restrided(to, Dims(*same))
              : contiguous(*this).restrided(to, Dims(contiguous_strides(Shape(to))));
}

Array Array::words() const {
  Array view = *this;
  const int64_t bytes = element_size(dtype);
  view.dtype = bytes <= 2 ? (bytes == 1 ? DType::kUInt8 : DType::kInt16)
                          : (bytes == 4 ? DType::kInt32 : DType::kInt64);
  return view;
}

Dims concatenated(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace lamina::internal::gpu
