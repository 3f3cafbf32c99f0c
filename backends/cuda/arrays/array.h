// Array: a strided view of the active device's memory, or one number. Kernels take Arrays.
#pragma once

#include <initializer_list>

#include "absl/types/span.h"
#include "lamina/backends/cuda/device/arguments.h"
#include "lamina/core/dense.h"

namespace lamina::internal::gpu {

struct Array {
  Array() = default;
  // `x` must outlive the array.
  Array(const Dense& x);
  // Contiguous, and not initialised.
  static Array make(const Dims& shape, DType dtype);
  // A number, which broadcasts to any shape, in the precision that `dtype` is computed in.
  static Array number(const Scalar& value, DType dtype = DType::kInt64);

  int64_t dim() const { return static_cast<int64_t>(shape.size()); }
  // A negative dim counts from the end, here and below.
  int64_t size(int64_t d) const { return shape[position(d)]; }
  int64_t stride(int64_t d) const { return strides[position(d)]; }
  int64_t count() const;
  bool is_contiguous() const;
  template <class T>
  T* elements() const {
    return reinterpret_cast<T*>(data);
  }

  // ---- Views.

  Array narrowed(int64_t d, int64_t start, int64_t length, int64_t step = 1) const;
  Array selected(int64_t d, int64_t index) const;
  Array swapped(int64_t a, int64_t b) const;
  Array transposed() const { return swapped(-1, -2); }
  // Of the last two dims.
  Array diagonal() const;
  Array broadcast(const Dims& to) const;
  // A view, or a copy if strides cannot give that shape.
  Array reshaped(const Dims& to) const;
  // An arbitrary view of the same memory. `offset` counts from this array's first element.
  Array restrided(Dims to_shape, Dims to_strides, int64_t offset = 0) const;
  // The same bits, as integers.
  Array words() const;

  // Null for a number.
  std::byte* data = nullptr;
  uint64_t number_bits = 0;
  DType dtype = DType::kInt64;
  Dims shape;
  Dims strides;
  // Undefined if something else keeps the memory.
  Tensor owner;

 private:
  size_t position(int64_t d) const { return d < 0 ? d + dim() : d; }
};

Dims concatenated(Dims first, const Dims& second);

// The smallest loop nest that traverses `shape` in row-major order, for arrays with these strides.
template <int kArrays>
device::LoopNest<kArrays> nest_of(const Dims& shape, const std::array<Dims, kArrays>& strides) {
  device::LoopNest<kArrays> nest = {.count = 1};
  for (size_t d = shape.size(); d-- > 0;) {
    nest.count *= shape[d];
    if (shape[d] == 1) continue;
    bool continues = nest.rank > 0;
    for (int k = 0; continues && k < kArrays; ++k) {
      const auto& inner = nest.axes[nest.rank - 1];
      continues = strides[k][d] == inner.strides[k] * inner.size;
    }
    if (continues) {
      nest.axes[nest.rank - 1].size *= shape[d];
      continue;
    }
    if (nest.rank == device::kMostAxes) {
      fail("CUDA: a kernel can loop over at most ", device::kMostAxes,
           " dims that do not merge, and ", shape, " has more");
    }
    auto& axis = nest.axes[nest.rank++];
    axis.size = shape[d];
    for (int k = 0; k < kArrays; ++k) axis.strides[k] = strides[k][d];
  }
  return nest;
}

}  // namespace lamina::internal::gpu
