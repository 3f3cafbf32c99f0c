#include "lamina/ops/support/range.h"

#include <cmath>
#include <limits>

#include "lamina/core/dense.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

// With `kSigned` it tests the values, and otherwise their magnitudes.
template <bool kSigned, class T>
bool all_within(const T* values, int64_t count, double least, double most) {
  const auto low = static_cast<T>(least);
  const auto high = static_cast<T>(std::min<double>(most, std::numeric_limits<T>::max()));
  const auto size_of = [](T value) { return kSigned ? value : std::abs(value); };
  // With a fixed length and no branch, the inner loop is vectorised.
  constexpr int64_t kBlock = 16;
  T outside[kBlock] = {};
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int64_t k = 0; k < kBlock; ++k) {
      const T size = size_of(values[i + k]);
      outside[k] = ((size >= low) & (size <= high)) ? outside[k] : 1;
    }
  }
  const auto is_within = [&](T value) { return size_of(value) >= low && size_of(value) <= high; };
  return std::all_of(values + i, values + count, is_within) &&
         (i == 0 || std::count(outside, outside + kBlock, 1) == 0);
}

template <bool kSigned>
bool all_seen_within(const Tensor& x, double least, double most) {
  if (!can_look_at(x)) return false;
  const Tensor values = through_levels(x, [](const Level&, const Tensor&) { return true; });
  const Dense* dense = values.defined() ? as_dense(values) : nullptr;
  if (dense == nullptr) return false;
  // The scan covers all the spanned memory, so it must have no gaps. Order and repeats are fine.
  const auto count = static_cast<int64_t>(dense->extent_bytes()) / element_size(dense->dtype());
  if (count > dense->numel) return false;
  if (x.dtype() == DType::kFloat64)
    return all_within<kSigned>(dense->data<double>(), count, least, most);
  return x.dtype() == DType::kFloat32 &&
         all_within<kSigned>(dense->data<float>(), count, least, most);
}

}  // namespace

bool can_look_at(const Tensor& x) {
  return x.device() == Device::cpu() &&
         (level_stack.top == nullptr || level_stack.top->capturing() == nullptr);
}

bool is_surely_within(const Tensor& x, double least, double most) {
  return all_seen_within<false>(x, least, most);
}

bool is_surely_not_negative(const Tensor& x) {
  return all_seen_within<true>(x, 0, std::numeric_limits<double>::infinity());
}

bool is_surely_finite(const Tensor& x) {
  return is_surely_within(x, 0, std::numeric_limits<double>::infinity());
}

double largest_moderate(DType dtype) { return dtype == DType::kFloat64 ? 0x1p160 : 0x1p20; }

bool is_surely_moderate_square(const Tensor& x) {
  const double most = largest_moderate(x.dtype()) * largest_moderate(x.dtype());
  return is_surely_within(x, 1 / most, most);
}

Tensor seldom(const Tensor& condition, const Operand& a, const Operand& b) {
  return dispatch(kSeldom, {condition, a, b});
}

Tensor unit_for(const Tensor& size) {
  const double most = largest_moderate(size.dtype());
  const double least_normal = size.dtype() == DType::kFloat64 ? 0x1p-1022 : 0x1p-126;
  const Tensor large = (size > most) & (size < std::numeric_limits<double>::infinity());
  const Tensor small = (size < 1 / most) & (size > 0);
  return seldom(large | small, clamp(size, least_normal, 1 / least_normal), 1);
}

}  // namespace lamina::internal
