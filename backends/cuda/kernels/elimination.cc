// The kernels that rest on Gaussian elimination: Cholesky, linear systems and determinants.
#include "lamina/backends/cuda/kernels/reduce.h"
#include "lamina/backends/cuda/kernels/stacks.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

void cholesky(const KernelCall& call) {
  const Stacks stacks(call);
  const Array a = stacks.input();
  const Array info = factor_cholesky(a).reshaped({a.size(0), 1});
  if (const auto name =
          stacks.first_flagged(mapped("!(a > 0) || b != 0", DType::kBool, {a.diagonal(), info}))) {
    fail("cholesky: ", *name, " is not positive definite");
  }
  map("i / b % b >= i % b ? a : 0", stacks.output(), {a, Array::number(a.size(1))});
}

void cholesky_ex(const KernelCall& call) {
  const Stacks stacks(call);
  const Array a = stacks.input();
  const Array info = factor_cholesky(a).reshaped({a.size(0), 1, 1});
  map("i / b % b < i % b ? 0 : (c > 0 && i % b >= c - 1 ? not_a_number() : a)", stacks.output(),
      {a, Array::number(a.size(1)), info});
}

// cuSOLVER's LU can mistake NaN for zero. This replaces each NaN by zero, and gives [count, 1, 1]
// flags of the matrices that had any.
Array remove_nan(const Array& stack) {
  const Array columns = stack.transposed();
  Array had_nan = reduced(Reduction::kSum, mapped("a != a", DType::kBool, {columns}), {1, 2});
  map("a == a ? a : 0", columns, {columns});
  return had_nan;
}

void solve(const KernelCall& call) {
  const auto& how = call.get<SolveAttributes>();
  const Stacks stacks(call);
  // A matrix that broadcasts is factorised once.
  const Array a = stack_of(call.input(0));
  const Dims own(subshape(call.input(0).type.shape, 0, -2));
  const Array which =
      contiguous(positions(own).broadcast(stacks.batch())).reshaped({stacks.count()});
  const Array x = stacks.input(1);
  if (how.part != SolveAttributes::kWhole) {
    solve_triangular(a, how.part == SolveAttributes::kLower ? Triangle::kLower : Triangle::kUpper,
                     which, x);
    return copy(stacks.output(), x);
  }
  const Array poison = how.checked_by != nullptr ? poison_of(a).selected(2, 0) : Array();
  const Array had_nan = remove_nan(a).reshaped(own).broadcast(stacks.batch());
  const Array pivots = factor_lu(a);
  if (how.checked_by != nullptr) {
    const Array zeros = mapped("a == 0 && b == 0", DType::kBool, {a.diagonal(), poison});
    const Array singular = reduced(Reduction::kSum, zeros, {1}).reshaped(own);
    if (const auto name = stacks.first_flagged(singular.broadcast(stacks.batch()))) {
      fail(how.checked_by, ": ", *name, " is singular. lstsq() and pinv() accept that.");
    }
  }
  launch("exchange_rows(arguments);", Grid::of(x.size(0) * x.size(2)),
         device::MatrixArguments{x.data, x.size(0), x.size(1), x.size(2), pivots.data, which.data});
  solve_triangular(a, Triangle::kUnitLower, which, x);
  solve_triangular(a, Triangle::kUpper, which, x);
  map("b ? not_a_number() : a", stacks.output(), {x, had_nan.reshaped({x.size(0), 1, 1})});
}

// The matrix is completed to a square one with zeros, which are never chosen as pivots.
void lu(const KernelCall& call) {
  const Stacks stacks(call);
  const Array given = stacks.input();
  const int64_t side = std::max(given.size(1), given.size(2));
  const Array a = Array::make({given.size(0), side, side}, DType::kFloat64).transposed();
  const Array corner = a.narrowed(1, 0, given.size(1)).narrowed(2, 0, given.size(2));
  fill(a.transposed(), 0);
  copy(corner, given);
  const Array had_nan = remove_nan(a);
  const Array pivots = factor_lu(a).reshaped({a.size(0), 1, side});
  map("b ? not_a_number() : a", stacks.output(0), {corner, had_nan});
  copy(stacks.output(1), pivots.narrowed(2, 0, std::min(given.size(1), given.size(2))));
}

void permutation(const KernelCall& call) {
  const Array out = call.output();
  const Array pivots = contiguous(call.input());
  launch("permutations(arguments);", Grid::of(out.count() / out.size(-1)),
         device::MatrixArguments{out.data, out.count() / out.size(-1), out.size(-1),
                                 pivots.size(-1), pivots.data});
}

void determinant(const KernelCall& call) {
  const Stacks stacks(call);
  const Array a = stacks.input();
  const Array has_nan = remove_nan(a);
  const Array answers = determinants_of(a).reshaped({a.size(0), 1, 3});
  const int first = &call.primitive() == &kDet ? 0 : 1;
  for (int k = 0; k < call.primitive().output_count; ++k) {
    map("b ? not_a_number() : a", stacks.output(k), {answers.narrowed(2, first + k, 1), has_nan});
  }
}

LAMINA_REGISTERS_KERNELS void register_elimination() {
  add_kernels({{kCholesky, cholesky},
               {kCholeskyEx, cholesky_ex},
               {kLu, lu},
               {kPermutation, permutation},
               {kSolve, solve},
               {kDet, determinant},
               {kSlogdet, determinant}},
              Repeatable::kNo);
}

}  // namespace

Array determinants_of(const Array& stack) {
  const Array pivots = stack.count() > 0 ? factor_lu(stack) : Array();
  Array answers = Array::make({stack.size(0), 3}, DType::kFloat64);
  launch("determinants(arguments);", Grid::of(stack.size(0)),
         device::MatrixArguments{stack.data, stack.size(0), stack.size(1), stack.size(2),
                                 pivots.data, nullptr, answers.data});
  return answers;
}

}  // namespace lamina::internal::gpu
