// Products of stacks of matrices.
#include <algorithm>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/arrays/zero_products.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::cpu {
namespace {

template <class T>
void multiply(const Product<T>& first, const Stack& stack) {
  loops<T>().multiply(first, stack);
}

void multiply(const Product<int64_t>& p, const Stack& stack) {
  for (int64_t index = 0; index < stack.count; ++index) {
    for (int64_t i = 0; i < p.m; ++i) {
      const int64_t* a = p.a.data + index * stack.a_step + i * p.a.row_stride;
      int64_t* c = p.c + index * stack.c_step + i * p.c_stride;
      std::fill_n(c, p.n, 0);
      for (int64_t l = 0; l < p.k; ++l) {
        const int64_t factor = a[l * p.a.column_stride];
        const int64_t* b = p.b.data + index * stack.b_step + l * p.b.row_stride;
        for (int64_t j = 0; j < p.n; ++j) {
          c[j] = formulas::wrapping_add(c[j],
                                        formulas::wrapping_mul(factor, b[j * p.b.column_stride]));
        }
      }
    }
  }
}

// The stride of a dim of size 1 is arbitrary. Here it is 1, which leaves every fast path open.
template <class T>
MatrixRef<T> first_matrix(const Dense& x) {
  const auto stride = [&](int64_t dim) { return x.size(dim) == 1 ? 1 : x.stride(dim); };
  return {x.data<T>(), stride(x.dim() - 2), stride(x.dim() - 1)};
}

// The leading dims, with the strides of the result and of the factors.
LoopNest stack_of(const Dense& out, const Dense& a, const Dense& b) {
  const int64_t last = out.dim() - 1;
  LoopNest nest;
  for (int64_t back = 2; back <= last; ++back) {
    nest.add_outer(
        {out.size(last - back),
         {out.stride(last - back), broadcast_stride(a, back), broadcast_stride(b, back)}});
  }
  return nest;
}

template <class T>
void multiply_stacks(const Dense& out, const Dense& a, const Dense& b) {
  const int64_t last = out.dim() - 1;
  LoopNest nest = stack_of(out, a, b);
  const Product<T> first = {out.size(last - 1), out.size(last), a.size(last),   first_matrix<T>(a),
                            first_matrix<T>(b), out.data<T>(),  out.size(last), false};
  const auto multiply_part = [&](LoopNest& part) {
    const Axis stack = part.take_inner();
    part.for_each([&](const Offsets& at) {
      Product<T> product = first;
      product.c += at[0];
      product.a.data += at[1];
      product.b.data += at[2];
      multiply(product, {stack.size, stack.strides[1], stack.strides[2], stack.strides[0]});
    });
  };
  const int64_t cost = product_cost(first.m, first.n, first.k);
  if (nest.positions() == nest.inner().size || !shares_whole(nest.positions(), cost)) {
    return multiply_part(nest);
  }
  nest.share(cost, multiply_part);
}

// Returns false, having done nothing, if the factors are not 16-bit floats, or if their matrices
// are so small that widening a whole stack at once is faster.
bool multiply_halves(const Dense& out, const Dense& a, const Dense& b) {
  constexpr int64_t kLeastCost = 2048;
  if (a.dtype() != DType::kFloat16 && a.dtype() != DType::kBFloat16) return false;
  const int64_t last = out.dim() - 1;
  const int64_t cost = product_cost(out.size(last - 1), out.size(last), a.size(last));
  if (cost < kLeastCost) return false;
  const HalfProduct first = {out.size(last - 1),
                             out.size(last),
                             a.size(last),
                             first_matrix<uint16_t>(a),
                             first_matrix<uint16_t>(b),
                             a.dtype() == DType::kBFloat16,
                             nullptr,
                             out.dtype() != a.dtype()};
  const auto multiply_part = [&](LoopNest& part) {
    part.for_each([&](const Offsets& at) {
      HalfProduct product = first;
      product.c = out.bytes() + at[0] * element_size(out.dtype());
      product.a.data += at[1];
      product.b.data += at[2];
      gemm(product);
    });
  };
  LoopNest nest = stack_of(out, a, b);
  nest.positions() > 1 && shares_whole(nest.positions(), cost) ? nest.share(cost, multiply_part)
                                                               : multiply_part(nest);
  return true;
}

// `x` is contiguous, and of 16-bit floats.
bool has_nan(const Dense& x) {
  const int infinity = x.dtype() == DType::kFloat16 ? 0x7c00 : 0x7f80;
  const int16_t* const bits = x.data<int16_t>();
  int16_t largest = 0;
  for (int64_t i = 0; i < x.numel; ++i)
    largest = std::max(largest, static_cast<int16_t>(bits[i] & 0x7fff));
  return largest > infinity;
}

void matmul(const KernelCall& call) {
  if (call.input(0).numel == 0) return fill(call.output(), 0);
  const bool zeros_win = &call.primitive() == &kScaleMatmul;
  if (multiply_halves(call.output(), call.input(0), call.input(1)) &&
      !(zeros_win && has_nan(call.output())))
    return;
  const DType dtype = wide_dtype(call.output().dtype());
  const Input a(call.input(0), dtype);
  const Input b(call.input(1), dtype);
  compute_in(dtype, call.output(), [&](const Dense& out) {
    visit_wide(dtype, [&]<class T>(T) {
      if (!zeros_win) return multiply_stacks<T>(out, *a, *b);
      multiply_with_zeros_winning(multiply_stacks<T>, out, *a, *b);
    });
  });
}

LAMINA_REGISTERS_KERNELS void register_matmul() {
  add_kernels({{kMatmul, matmul}, {kScaleMatmul, matmul}, {kWideMatmul, matmul}});
}

}  // namespace
}  // namespace lamina::internal::cpu
