// The adjugate and the matrix exponential, with their derivatives of any order.
#include "lamina/backends/cuda/kernels/reduce.h"
#include "lamina/backends/cuda/kernels/stacks.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

constexpr DType kReal = DType::kFloat64;

int direction_count(const KernelCall& call) {
  const auto count = static_cast<int>(call.input_count() - 1);
  if (count > device::MatrixArguments::kMostDirections) {
    fail(call.primitive().name, ": on a GPU it has derivatives up to order ",
         device::MatrixArguments::kMostDirections, ", and ", count, " was asked for");
  }
  return count;
}

// With a = u s vᵀ, adj(a) = det(u) det(v) v adj(uᵀ a v) uᵀ for every matrix, so for its derivatives
// too.
void adjugate(const KernelCall& call) {
  const int count = direction_count(call);
  const Stacks stacks(call);
  const Spectrum svd = singular_values_of(stacks.input(), Factors::kReduced);
  const int64_t matrices = stacks.count();
  const int64_t n = svd.values.size(2);
  const Array directions = make_stack(count * matrices, n, n);
  for (int k = 0; k < count; ++k) {
    copy(directions.narrowed(0, k * matrices, matrices),
         product_of(product_of(svd.left.transposed(), stacks.input(k + 1)), svd.right));
  }
  const Array inner = make_stack(matrices, n, n);
  launch("diagonal_adjugates(arguments);", Grid::of(inner.count()),
         device::MatrixArguments{inner.data, matrices, n, n, svd.values.data, directions.data,
                                 nullptr, count});
  const Array sign = determinants_of(stack_of(product_of(svd.left, svd.right))).narrowed(1, 1, 1);
  map("c == c ? a * b : c", stacks.output(),
      {product_of(product_of(svd.right, inner), svd.left.transposed()),
       sign.reshaped({matrices, 1, 1}), svd.values.narrowed(2, 0, 1)});
}

// The block matrix that has `a` along its diagonal, and direction k wherever a block's column is
// its row with bit k added. The top right block of a function of it is that function's mixed
// derivative.
Array with_directions(const Stacks& stacks, const Array& a, int count) {
  const int64_t n = a.size(1);
  const int64_t blocks = int64_t{1} << count;
  Array x = Array::make({a.size(0), blocks * n, blocks * n}, kReal);
  fill(x, 0);
  const auto block = [&](int64_t row, int64_t column) {
    return x.narrowed(1, row * n, n).narrowed(2, column * n, n);
  };
  for (int64_t row = 0; row < blocks; ++row) copy(block(row, row), a);
  for (int k = 0; k < count; ++k) {
    const Array direction = stacks.input(k + 1);
    const int64_t bit = int64_t{1} << k;
    for (int64_t row = 0; row < blocks; ++row) {
      if ((row & bit) == 0) copy(block(row, row | bit), direction);
    }
  }
  return x;
}

// By scaling and squaring a Taylor polynomial of degree 23, as backends/cpu/linalg/exponential.cc
// does.
void matrix_exp(const KernelCall& call) {
  const Stacks stacks(call);
  const Array a = stacks.input();
  const int64_t n = a.size(1);
  const auto norm = [&](const Array& x) {
    const Array sizes = mapped("fabs(a)", kReal, {x.narrowed(1, 0, n).narrowed(2, 0, n)});
    return reduced(Reduction::kMaximum, reduced(Reduction::kSum, sizes, {1}), {2});
  };
  const Array size = norm(a);
  const Array halved = mapped("maximum(halvings(a), 0)", DType::kInt32, {size});
  Array powers[5];
  powers[1] =
      mapped("ldexp(a, -b)", kReal, {with_directions(stacks, a, direction_count(call)), halved});
  powers[2] = product_of(powers[1], powers[1]);
  powers[3] = product_of(powers[2], powers[1]);
  powers[4] = product_of(powers[2], powers[2]);

  // Where the powers grow more slowly than the norm says, fewer squarings lose less.
  const Array spare =
      mapped("minimum(maximum(-halvings(fmax(cbrt(a), sqrt(sqrt(b)))), 0), minimum(c, 64))",
             DType::kInt32, {norm(powers[3]), norm(powers[4]), halved});
  for (int p = 1; p <= 4; ++p) {
    map("ldexp(a, b * c)", powers[p], {powers[p], spare, Array::number(p, DType::kInt32)});
  }

  constexpr int kDegree = 23;
  double factorials[kDegree + 1] = {1};
  for (int k = 1; k <= kDegree; ++k) factorials[k] = factorials[k - 1] * k;
  Array y = Array::make(powers[1].shape, kReal);
  fill(y, 0);
  for (int k = kDegree; k >= 0; --k) {
    const Array part = k % 4 != 0 ? y : y.diagonal();
    map("a + b / c", part,
        {part, k % 4 != 0 ? powers[k % 4] : Array::number(1, kReal),
         Array::number(factorials[k], kReal)});
    if (k % 4 == 0 && k > 0) y = product_of(y, powers[4]);
  }

  const Array squarings = mapped("a - b", DType::kInt32, {halved, spare});
  int32_t most = 0;
  download(&most, reduced(Reduction::kMaximum, squarings, {0}).data, sizeof most);
  for (int done = 0; done < most; ++done) {
    const Array is_due =
        mapped("a > b", DType::kBool, {squarings, Array::number(done, DType::kInt32)});
    map("a ? b : c", y, {is_due, product_of(y, y), y});
  }
  map("is_finite(b) ? a : not_a_number()", stacks.output(),
      {y.narrowed(1, 0, n).narrowed(2, y.size(2) - n, n), size});
}

LAMINA_REGISTERS_KERNELS void register_matrix_functions() {
  add_kernels({{kAdjugate, adjugate}, {kMatrixExp, matrix_exp}}, Repeatable::kNo);
}

}  // namespace
}  // namespace lamina::internal::gpu
