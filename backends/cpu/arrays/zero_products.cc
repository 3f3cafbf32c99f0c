#include "lamina/backends/cpu/arrays/zero_products.h"

#include <cmath>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {
namespace {

template <class T>
bool fills_its_extent(const Dense& x) {
  return x.extent_bytes() <= x.numel * sizeof(T);
}

// Whether the sum of the memory that `x` spans is finite.
template <class T>
bool has_finite_sum(const Dense& x) {
  T total = 0;
  const auto count = static_cast<int64_t>(x.extent_bytes() / sizeof(T));
  loops<T>().reduce[formulas::Add::kPosition](&total, x.data<T>(), 1, 0, count, 1);
  return std::isfinite(total);
}

template <class T>
Tensor mapped(const Dense& x, T (*function)(T)) {
  Tensor result = allocate_like(x, x.dtype());
  const Dense& out = *as_dense(result);
  convert_into(out, x);
  std::transform(out.data<T>(), out.data<T>() + out.numel, out.data<T>(), function);
  return result;
}

template <class T>
void mend(Bilinear product, const Dense& out, const Dense& a, const Dense& b) {
  // Either finite factors or a finite result rule out NaN, so the smaller of the two is read.
  if (a.numel + b.numel < out.numel && fills_its_extent<T>(a) && fills_its_extent<T>(b) &&
      has_finite_sum<T>(a) && has_finite_sum<T>(b)) {
    return;
  }
  T* const values = out.data<T>();
  if (has_finite_sum<T>(out) ||
      std::none_of(values, values + out.numel, [](T x) { return std::isnan(x); })) {
    return;
  }
  const auto of = [&](T (*for_a)(T), T (*for_b)(T)) {
    Tensor result = allocate_like(out, out.dtype());
    product(*as_dense(result), *as_dense(mapped(a, for_a)), *as_dense(mapped(b, for_b)));
    return result;
  };
  const auto finite_part = [](T x) -> T { return std::isfinite(x) ? x : 0; };
  const auto is_not_finite = [](T x) -> T { return std::isfinite(x) ? 0 : 1; };
  const auto is_not_zero = [](T x) -> T { return x == 0 ? 0 : 1; };
  const Tensor finite = of(finite_part, finite_part);
  // These count the products that are truly not finite.
  const Tensor from_a = of(is_not_finite, is_not_zero);
  const Tensor from_b = of(is_not_zero, is_not_finite);
  for (int64_t i = 0; i < out.numel; ++i) {
    if (std::isnan(values[i]) &&
        as_dense(from_a)->data<T>()[i] + as_dense(from_b)->data<T>()[i] < 0.5) {
      values[i] = as_dense(finite)->data<T>()[i];
    }
  }
}

}  // namespace

void multiply_with_zeros_winning(Bilinear product, const Dense& out, const Dense& a,
                                 const Dense& b) {
  product(out, a, b);
  (out.dtype() == DType::kFloat64 ? mend<double> : mend<float>)(product, out, a, b);
}

}  // namespace lamina::internal::cpu
