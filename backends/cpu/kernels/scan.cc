// Running sums, running products and the linear recurrence.
#include <algorithm>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/lines.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::cpu {
namespace {

// Running floats are kept in double, so that a long scan does not drift.
template <class T>
using Running = std::conditional_t<std::is_floating_point_v<T>, double, T>;

// Each line of `out` starts as that of `first`, and goes on as `next(running value, offset)`.
template <class T, class Next>
void scan(const Dense& out, const ScanAttributes& attributes, const T* first, Next next) {
  // Neighbouring lines advance together, so that memory is read in order.
  constexpr int64_t kTogether = 256;
  const Lines lines(out, attributes.dim);
  const int64_t step = attributes.reverse ? -lines.inner : lines.inner;
  T* const result = out.data<T>();
  const int64_t groups = (lines.inner - 1) / kTogether + 1;
  const int64_t cost = 4 * lines.length * std::min(lines.inner, kTogether);
  share(lines.outer * groups, cost, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const int64_t i = group / groups;
      const int64_t left = group % groups * kTogether;
      const int64_t count = std::min(kTogether, lines.inner - left);
      int64_t at =
          (attributes.reverse ? (i + 1) * lines.length - 1 : i * lines.length) * lines.inner;
      at += left;
      Running<T> running[kTogether];
      for (int64_t j = 0; j < count; ++j) running[j] = result[at + j] = first[at + j];
      for (int64_t k = 1; k < lines.length; ++k) {
        at += step;
        for (int64_t j = 0; j < count; ++j) {
          running[j] = next(running[j], at + j);
          result[at + j] = static_cast<T>(running[j]);
        }
      }
    }
  });
}

template <bool kMultiplies>
void accumulate(const KernelCall& call) {
  const Input x(call.input(), wide_dtype(call.input().dtype()), Input::kContiguous);
  compute_in(x->dtype(), call.output(), [&](const Dense& out) {
    visit_wide(out.dtype(), [&]<class T>(T) {
      const T* in = x->data<T>();
      scan(out, call.get<ScanAttributes>(), in, [in](Running<T> total, int64_t at) {
        return kMultiplies ? formulas::wrapping_mul<Running<T>>(total, in[at])
                           : formulas::wrapping_add<Running<T>>(total, in[at]);
      });
    });
  });
}

void recurrence(const KernelCall& call) {
  const Input factors(call.input(0), DType::kFloat64, Input::kContiguous);
  const Input terms(call.input(1), DType::kFloat64, Input::kContiguous);
  const double* a = factors->data<double>();
  const double* b = terms->data<double>();
  compute_in(DType::kFloat64, call.output(), [&](const Dense& out) {
    scan(out, call.get<ScanAttributes>(), b,
         [=](double h, int64_t at) { return (h != 0 && a[at] != 0 ? a[at] * h : 0) + b[at]; });
  });
}

LAMINA_REGISTERS_KERNELS void register_scans() {
  add_kernels(
      {{kCumsum, accumulate<false>}, {kCumprod, accumulate<true>}, {kRecurrence, recurrence}});
}

}  // namespace
}  // namespace lamina::internal::cpu
