#include <algorithm>
#include <cmath>

#include "lamina/core/exact_literal.h"
#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

TensorType type_from(const Shape& shape, const TensorOptions& options, DType otherwise) {
  return {shape, options.dtype.value_or(otherwise), options.device.value_or(Device::cpu())};
}

Tensor filled(const char* op, const TensorType& type, const Scalar& value) {
  check_sizes(op, type.shape);
  check_fits(op, value, type.dtype);
  if (is_complex(type.dtype)) {
    if (bits_of(value) == 0 && value.imag() == 0) return from_pairs(filled(op, pair_type(type), 0));
    const auto part = [&](const Scalar& number) {
      return expanded(filled(op, {{}, real_dtype(type.dtype), type.device}, number), type.shape);
    };
    return joined_parts(part(value.real()), part(value.imag()));
  }
  return dispatch(kFull, {}, FullAttributes{type, value});
}

Tensor filled_like(const char* op, const Tensor& x, const Scalar& value,
                   const TensorOptions& options) {
  return filled(op,
                {x.shape(), options.dtype.value_or(x.dtype()), options.device.value_or(x.device())},
                value);
}

Tensor iota(const char* op, SymInt count, const TensorOptions& options) {
  check_sizes(op, {count});
  return dispatch(kIota, {},
                  TypeAttributes{{{count}, DType::kInt64, options.device.value_or(Device::cpu())}});
}

bool is_rounded_in_float32(const Scalar& value) {
  if (value.is_symbolic()) return false;
  const auto exact = value.to<double>();
  return !std::isnan(exact) && value.to<float>() != exact;
}

void keep_exact_values(const Dense& literal, const std::vector<Scalar>& values) {
  if (literal.dtype() != DType::kFloat32 || literal.numel > kLargestExactLiteral ||
      std::none_of(values.begin(), values.end(), is_rounded_in_float32)) {
    return;
  }
  using Doubles = std::vector<double, PoolAllocator<double>>;
  const auto exact = std::allocate_shared<Doubles>(PoolAllocator<Doubles>());
  exact->reserve(values.size());
  for (const Scalar& value : values) exact->push_back(value.to<double>());
  set_exact_values(literal, {exact, exact->data()});
}

}  // namespace

Literal::Literal(const Literal* rows, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const Literal& row = rows[i];
    if (row.shape_ != rows[0].shape_) {
      fail("tensor: the rows are ragged: row 0 has the shape ", rows[0].shape_, " and row ", i,
           " has ", row.shape_);
    }
    values_.insert(values_.end(), row.values_.begin(), row.values_.end());
    if (row.dtype_) dtype_ = promote_types(dtype_.value_or(*row.dtype_), *row.dtype_);
  }
  shape_ = with_dim(count == 0 ? Shape() : rows[0].shape_, 0, count);
}

Tensor tensor(const Literal& values, const TensorOptions& options) {
  const TensorType type =
      type_from(values.shape_, options, values.dtype_.value_or(default_dtype()));
  if (is_complex(type.dtype)) {
    Literal pairs;
    pairs.shape_ = pair_shape(type);
    for (const Scalar& value : values.values_)
      pairs.values_.insert(pairs.values_.end(), {value.real(), value.imag()});
    return from_pairs(tensor(pairs, {real_dtype(type.dtype), type.device}));
  }
  if (std::any_of(values.values_.begin(), values.values_.end(),
                  [](const Scalar& value) { return value.is_symbolic(); })) {
    TensorList entries;
    for (const Scalar& value : values.values_) {
      entries.push_back(filled("tensor", {{1}, type.dtype, type.device}, value));
    }
    return reshaped(concatenated(entries, 0), type.shape);
  }
  const Tensor host = Dense::allocate({type.shape, type.dtype, Device::cpu()});
  visit_dtype(type.dtype, [&]<class T>(T) {
    T* element = as_dense(host)->data<T>();
    for (const Scalar& value : values.values_) {
      if (std::is_integral_v<T> || value.is_complex()) check_fits("tensor", value, type.dtype);
      *element++ = value.to<T>();
    }
  });
  if (!options.dtype) keep_exact_values(*as_dense(host), values.values_);
  return dispatch(kConstant, {}, ConstantAttributes{host, type.device});
}

Tensor internal::borrow(void* data, DType dtype, const Shape& shape,
                        const std::optional<Shape>& strides, bool read_only) {
  check_sizes("from_blob", shape);
  if (data == nullptr && product(shape) != 0) fail("from_blob: the pointer is null");
  if (reinterpret_cast<uintptr_t>(data) % element_size(real_dtype(dtype)) != 0) {
    fail("from_blob: the pointer is not aligned for ", dtype);
  }
  if (strides && (strides->size() != shape.size() ||
                  std::any_of(strides->begin(), strides->end(), [](SymInt s) { return s < 0; }))) {
    fail("from_blob: the shape ", shape, " needs one stride per dim, none negative, and got ",
         *strides);
  }
  for (Level* level = level_stack.top; level != nullptr; level = level->outer()) {
    if (level->capturing() == level) level->capturing()->check_borrowing();
  }
  Tensor x = Dense::borrow({shape, dtype, Device::cpu()},
                           strides.value_or(contiguous_strides(shape)), data);
  as_dense(x)->storage->read_only = read_only;
  return x;
}

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return filled("zeros", type_from(shape, options, default_dtype()), 0);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  return filled("ones", type_from(shape, options, default_dtype()), 1);
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return filled("empty", type_from(shape, options, default_dtype()), 0);
}

Tensor full(const Shape& shape, const Scalar& value, const TensorOptions& options) {
  const TensorType type = type_from(shape, options, value.default_dtype());
  check_sizes("full", shape);
  if (options.dtype || type.dtype != DType::kFloat32 || type.device != Device::cpu() ||
      !is_rounded_in_float32(value) || has_symbols(shape) ||
      product(shape) > kLargestExactLiteral || product(shape) == 0) {
    return filled("full", type, value);
  }
  const Tensor host = Dense::allocate(type);
  std::fill_n(as_dense(host)->data<float>(), as_dense(host)->numel, value.to<float>());
  keep_exact_values(*as_dense(host), std::vector<Scalar>(as_dense(host)->numel, value));
  return dispatch(kConstant, {}, ConstantAttributes{host, type.device});
}

Tensor zeros_like(const Tensor& x, const TensorOptions& options) {
  return filled_like("zeros_like", x, 0, options);
}
Tensor ones_like(const Tensor& x, const TensorOptions& options) {
  return filled_like("ones_like", x, 1, options);
}
Tensor empty_like(const Tensor& x, const TensorOptions& options) {
  return filled_like("empty_like", x, 0, options);
}

Tensor full_like(const Tensor& x, const Scalar& value, const TensorOptions& options) {
  return filled_like("full_like", x, value, options);
}

Tensor arange(const Scalar& end, const TensorOptions& options) {
  return arange(0, end, 1, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options) {
  const auto refuse = [&] {
    fail("arange: cannot go from ", start, " to ", end, " in steps of ", step);
  };
  if (start.is_floating_point() || end.is_floating_point() || step.is_floating_point()) {
    const double steps = (end.to<double>() - start.to<double>()) / step.to<double>();
    if (step.to<double>() == 0 || !(steps >= 0 && steps < 0x1p62)) refuse();
    const DType dtype = options.dtype.value_or(default_dtype());
    if (steps > 0) check_fits("arange", start, dtype);
    const Tensor i = iota("arange", static_cast<int64_t>(std::ceil(steps)), options);
    return (i.to(DType::kFloat64) * step + start).to(dtype);
  }
  const auto first = start.to<SymInt>();
  const auto stride = step.to<SymInt>();
  const SymInt span = end.to<SymInt>() - first;
  if (stride == 0 || (stride > 0 ? span < 0 : span > 0)) refuse();
  const SymInt count = -floordiv(-span, stride);
  const DType dtype = options.dtype.value_or(DType::kInt64);
  if (dtype != DType::kInt64 && is_integral(dtype) && count > 0) {
    check_fits("arange", first, dtype);
    check_fits("arange", first + (count - 1) * stride, dtype);
  }
  Tensor values = iota("arange", count, options);
  if (!identical(stride, 1)) values = values * stride;
  if (!identical(first, 0)) values = values + first;
  return values.to(dtype);
}

Tensor linspace(const Scalar& start, const Scalar& end, SymInt steps,
                const TensorOptions& options) {
  const Tensor i = iota("linspace", steps, options).to(DType::kFloat64);
  const SymInt last = sym_max(steps - 1, 1);
  const Tensor step = (full({}, end, i.options()) - start) / last;
  // Measuring from the nearer end makes both ends exact.
  return where(i * 2 < last, start + i * step, end - (last - i) * step)
      .to(options.dtype.value_or(default_dtype()));
}

Tensor eye(SymInt n, const TensorOptions& options) { return eye(n, n, options); }

Tensor eye(SymInt rows, SymInt columns, const TensorOptions& options) {
  const auto [shape, dtype, device] = type_from({rows, columns}, options, default_dtype());
  return dispatch(kEye, {}, TypeAttributes{{shape, real_dtype(dtype), device}}).to(dtype);
}

}  // namespace lamina
