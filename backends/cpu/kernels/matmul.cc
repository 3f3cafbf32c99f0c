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

template <class T>
void multiply_stacks(const Dense& out, const Dense& a, const Dense& b) {
  const int64_t last = out.dim() - 1;
  LoopNest nest;
  for (int64_t back = 2; back <= last; ++back) {
    nest.add_outer(
        {out.size(last - back),
         {out.stride(last - back), broadcast_stride(a, back), broadcast_stride(b, back)}});
  }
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

void matmul(const KernelCall& call) {
  if (call.input(0).numel == 0) return fill(call.output(), 0);
  const DType dtype = wide_dtype(call.output().dtype());
  const Input a(call.input(0), dtype);
  const Input b(call.input(1), dtype);
  compute_in(dtype, call.output(), [&](const Dense& out) {
    visit_wide(dtype, [&]<class T>(T) {
      if (&call.primitive() == &kMatmul) return multiply_stacks<T>(out, *a, *b);
      multiply_with_zeros_winning(multiply_stacks<T>, out, *a, *b);
    });
  });
}

LAMINA_REGISTERS_KERNELS void register_matmul() {
  add_kernels({{kMatmul, matmul}, {kScaleMatmul, matmul}});
}

}  // namespace
}  // namespace lamina::internal::cpu
