// Making tensors. Unless a factory says otherwise, an unset dtype is `default_dtype()` and an unset
// device the CPU. Under a trace or a FakeMode, factories are traced or fake like any other op.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// A number, or nested lists of them: the argument of `tensor`.
class Literal {
 public:
  Literal() : shape_({0}) {}
  Literal(const Scalar& value) : values_({value}), dtype_(value.default_dtype()) {}
  template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, SymInt> || internal::ComplexNumber<T> Literal(
      T value)
      : Literal(Scalar(value)) {}
  Literal(std::initializer_list<Literal> rows) : Literal(rows.begin(), rows.size()) {}
  template <class T>
  Literal(const std::vector<T>& rows) {
    if constexpr (std::is_arithmetic_v<T> || internal::ComplexNumber<T>) {
      shape_ = {rows.size()};
      values_.assign(rows.begin(), rows.end());
      dtype_ = dtype_of<typename std::conditional_t<kHasDType<T>, T, int64_t>>();
    } else {
      const std::vector<Literal> nested(rows.begin(), rows.end());
      *this = Literal(nested.data(), nested.size());
    }
  }

 private:
  friend Tensor tensor(const Literal& values, const TensorOptions& options);

  template <class T>
  static constexpr bool kHasDType = !std::is_unsigned_v<T> || sizeof(T) == 1;

  Literal(const Literal* rows, size_t count);

  Shape shape_;
  std::vector<Scalar> values_;
  std::optional<DType> dtype_;
};

// A copy of the values: tensor(0.5), tensor({{1, 2}, {3, 4}}). Numbers give bool, int64 or the
// default dtype, as in PyTorch; a std::vector keeps its element type. An integer that does not fit
// is an error. Where the default is float32, converting the result to float64 gives the numbers as
// they were written.
Tensor tensor(const Literal& values, const TensorOptions& options = {});

namespace internal {
Tensor borrow(void* data, DType dtype, const Shape& shape, const std::optional<Shape>& strides,
              bool read_only);
}  // namespace internal

// A CPU tensor over the caller's memory, which must outlive it and its views. Nothing is copied,
// and writes go to that memory, or if it is const, are errors. Strides are in elements and default
// to row-major.
template <class T>
Tensor from_blob(T* data, const Shape& shape, const std::optional<Shape>& strides = {}) {
  using Element = std::remove_const_t<T>;
  return internal::borrow(const_cast<Element*>(data), dtype_of<Element>(), shape, strides,
                          std::is_const_v<T>);
}
template <class T>
Tensor from_blob(T* data, const Shape& shape, std::initializer_list<SymInt> strides) {
  return from_blob(data, shape, std::optional<Shape>(strides));
}

// Every element is 0, or 1.
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
// Zeros: no tensor has undefined values.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
// Every element is `value`. An unset dtype follows the value: bool, int64 or the default dtype.
Tensor full(const Shape& shape, const Scalar& value, const TensorOptions& options = {});

// With the shape of `x`, and its dtype and device unless they are set.
Tensor zeros_like(const Tensor& x, const TensorOptions& options = {});
Tensor ones_like(const Tensor& x, const TensorOptions& options = {});
Tensor empty_like(const Tensor& x, const TensorOptions& options = {});
Tensor full_like(const Tensor& x, const Scalar& value, const TensorOptions& options = {});

// start, start + step, ... short of `end`. An unset dtype is int64 if all three are integers.
Tensor arange(const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options = {});

// `steps` evenly spaced values, both ends included.
Tensor linspace(const Scalar& start, const Scalar& end, SymInt steps,
                const TensorOptions& options = {});

// Ones on the diagonal.
Tensor eye(SymInt n, const TensorOptions& options = {});
Tensor eye(SymInt rows, SymInt columns, const TensorOptions& options = {});

}  // namespace lamina
