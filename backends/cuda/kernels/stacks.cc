#include "lamina/backends/cuda/kernels/stacks.h"

#include "lamina/backends/cuda/calls/blas.h"
#include "lamina/backends/cuda/kernels/reduce.h"

namespace lamina::internal::gpu {

Stacks::Stacks(const KernelCall& call)
    : call_(call), batch_(subshape(call.output().type.shape, 0, call.input().dim() - 2)) {}

Array Stacks::input(size_t operand) const {
  const Array x = call_.input(operand);
  return stack_of(x.broadcast(concatenated(batch_, {x.size(-2), x.size(-1)})));
}

Array Stacks::output(size_t which) const {
  const Array y = call_.output(which);
  const size_t own = y.shape.size() - batch_.size();
  return y.reshaped({count(), own == 2 ? y.size(-2) : 1, own > 0 ? y.size(-1) : 1});
}

std::optional<std::string> Stacks::first_flagged(const Array& flags) const {
  const std::optional<int64_t> first = first_true(flags);
  if (!first) return std::nullopt;
  if (count() == 1) return "the matrix";
  Dims position = batch_;
  int64_t rest = *first / (flags.count() / count());
  for (size_t d = batch_.size(); d-- > 0; rest /= batch_[d]) position[d] = rest % batch_[d];
  return text("the matrix at ", position, " in the batch");
}

Array stack_of(const Array& x) {
  const Array columns = Array::make(x.transposed().shape, DType::kFloat64);
  copy(columns, x.transposed());
  const int64_t count = product(subshape(Shape(x.shape), 0, -2));
  return columns.reshaped({count, x.size(-1), x.size(-2)}).transposed();
}

Array poison_of(const Array& stack) {
  return reduced(Reduction::kSum, mapped("a - a", DType::kFloat64, {stack.transposed()}), {1, 2});
}

Array product_of(const Array& a, const Array& b) {
  Array out = Array::make({a.size(0), a.size(1), b.size(2)}, DType::kFloat64);
  if (out.count() > 0) multiply(out, a, b);
  return out;
}

void fill_identity(const Array& stack) {
  if (stack.count() == 0) return;
  fill(stack, 0);
  fill(stack.diagonal(), 1);
}

}  // namespace lamina::internal::gpu
