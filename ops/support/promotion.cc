#include "lamina/ops/support/promotion.h"

#include <algorithm>
#include <cmath>

#include "lamina/ops/factories.h"

namespace lamina::internal {
namespace {

void include(std::optional<DType>& group, DType dtype) {
  group = group ? promote_types(*group, dtype) : dtype;
}

// The lower-priority operands decide the dtype only if their category is higher.
std::optional<DType> prefer(std::optional<DType> stronger, std::optional<DType> weaker) {
  if (!stronger || !weaker) return stronger ? stronger : weaker;
  if (is_floating_point(*stronger) && is_complex(*weaker)) return complex_dtype(*stronger);
  return category(*weaker) > category(*stronger) ? weaker : stronger;
}

[[noreturn]] void fail_to_broadcast(const char* op, Operands operands) {
  std::string types;
  for (const Operand& operand : operands) {
    if (operand.is_tensor()) types += (types.empty() ? "" : " and ") + describe(operand);
  }
  fail(op, ": cannot broadcast ", types,
       " together: counting from the last dim, sizes must be equal or 1");
}

}  // namespace

DType promoted_dtype(Operands operands) {
  std::optional<DType> with_dims;
  std::optional<DType> zero_dim;
  std::optional<DType> numbers;
  for (const Operand& operand : operands) {
    if (operand.is_tensor()) {
      include(operand.tensor().dim() > 0 ? with_dims : zero_dim, operand.tensor().dtype());
    } else {
      include(numbers, operand.number().default_dtype());
    }
  }
  return prefer(with_dims, prefer(zero_dim, numbers)).value_or(default_dtype());
}

bool fits(const Scalar& value, DType dtype) {
  if (value.is_complex()) return is_complex(dtype);
  if (!is_integral(dtype)) return true;
  if (value.is_symbolic()) {
    if (dtype == DType::kInt64) return true;
    const int64_t count = int64_t{1} << 8 * element_size(dtype);
    const int64_t lowest = dtype == DType::kUInt8 ? 0 : -count / 2;
    return value.to<SymInt>() >= lowest && value.to<SymInt>() < lowest + count;
  }
  if (value.is_floating_point() && !(std::abs(value.to<double>()) < 0x1p63)) return false;
  const auto integer = value.to<int64_t>();
  return visit_dtype(dtype, [&]<class T>(T) {
    return convert_element<int64_t>(convert_element<T>(integer)) == integer;
  });
}

Shape broadcast_shape(const char* op, Operands operands) {
  Shape shape;
  const Tensor* first = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    const Tensor& x = operand.tensor();
    if (first == nullptr) {
      first = &x;
      shape = x.shape();
      continue;
    }
    check_same_device(op, *first, x);
    if (!broadcast_into(shape, x.shape())) fail_to_broadcast(op, operands);
  }
  return shape;
}

Device device_of(Operands operands) {
  for (const Operand& operand : operands) {
    if (operand.is_tensor()) return operand.tensor().device();
  }
  return Device::cpu();
}

Tensor as_tensor(const Operand& x, DType dtype, Device device) {
  return x.is_tensor() ? x.tensor().to(dtype) : full({}, x.number(), {dtype, device});
}

Promoted::Promoted(const char* op, const Operand& first, const Operand& second, DType dtype)
    : a(first), b(second), dtype(dtype) {
  if (a.is_tensor() && b.is_tensor()) broadcast_shape(op, {a, b});
  const auto wanted = [&](const Operand& x) { return x.is_complex() ? dtype : real_dtype(dtype); };
  if (a.is_tensor() ? a.tensor().dtype() != dtype : !b.is_tensor()) {
    held_a_ = as_tensor(a, wanted(a), Device::cpu());
    a = held_a_;
  }
  if (b.is_tensor() && b.tensor().dtype() != dtype) {
    held_b_ = b.tensor().to(wanted(b));
    b = held_b_;
  }
}

std::string describe(const Operand& x) {
  return x.is_tensor() ? text(x.tensor().type()) : text(x.number());
}

void check_fits(const char* op, const Operand& x, DType dtype) {
  if (!x.is_tensor() && !fits(x.number(), dtype)) {
    fail(op, ": the number ", x.number(), " does not fit in ", dtype);
  }
}

void check_floating(const char* op, const Tensor& x) {
  if (!x.is_floating_point()) {
    fail(op, ": needs a floating-point tensor, and got ", x.type(),
         x.is_complex() ? ". Take its real() or abs()." : ". Convert it with to().");
  }
}

void check_inexact(const char* op, const Tensor& x) {
  if (!x.is_complex()) check_floating(op, x);
}

void check_same_dtype(const char* op, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {
    fail(op, ": ", a.type(), " and ", b.type(), " must have one dtype. Convert one with to().");
  }
}

void check_same_device(const char* op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) {
    fail(op, ": the operands are on two devices, ", a.device(), " and ", b.device(),
         ". Move one with to().");
  }
}

void check_rank(const char* op, const Tensor& x, int64_t rank) {
  if (x.dim() != rank) fail(op, ": needs a ", rank, "-dim tensor, and got ", x.type());
}

void check_rank_at_least(const char* op, const Tensor& x, int64_t rank) {
  if (x.dim() < rank) fail(op, ": needs a tensor of rank ", rank, " or more, and got ", x.type());
}

void check_sizes(const char* op, const Shape& shape) {
  // Strides and byte counts must fit too, and a size of 0 does not shrink the strides.
  int64_t bytes = sizeof(double);
  for (const SymInt size : shape) {
    if (size < 0) fail(op, ": the shape ", shape, " has a negative size");
    // A symbolic size counts as 1 here, and is checked again when it has a value.
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(bits_of(size), 1), &bytes)) {
      fail(op, ": the shape ", shape, " is too large: the limit is 2^60 elements");
    }
  }
}

}  // namespace lamina::internal
