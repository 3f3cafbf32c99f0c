// The kernels that rest on reflections and rotations: eigenvalues, QR and singular values.
#include "lamina/backends/cuda/kernels/reduce.h"
#include "lamina/backends/cuda/kernels/stacks.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

// Divides the stack by powers of two, which keeps sums of squares in range, and gives them. There
// is one for each matrix or each column, whichever `dims` span. Where it is NaN, the stack gets
// zeros.
Array normalise(const Array& stack, const Dims& dims) {
  const Array largest =
      reduced(Reduction::kMaximum, mapped("fabs(a)", DType::kFloat64, {stack}), dims);
  Array units = mapped("unit_for(a)", DType::kFloat64, {largest});
  map("b == b ? a / b : 0", stack, {stack, units});
  return units;
}

// [count, 1, columns]
Array leading_signs(const Array& vectors) {
  const Array columns = contiguous(vectors.transposed());
  Array signs = Array::make({vectors.size(0), 1, vectors.size(2)}, DType::kFloat64);
  launch("leading_signs(arguments);", Grid::of(signs.count()),
         device::MatrixArguments{columns.data, vectors.size(0), vectors.size(1), vectors.size(2),
                                 nullptr, nullptr, signs.data});
  return signs;
}

void multiply_in_place(const Array& x, const Array& factors) { map("a * b", x, {x, factors}); }

void eigh(const KernelCall& call) {
  const bool with_vectors = call.get<FactorAttributes>().factors != Factors::kNone;
  const Stacks stacks(call);
  const Array a = stacks.input();
  map("i / b % b >= i % b ? a : 0", a, {a, Array::number(a.size(1))});
  const Array units = normalise(a, {1, 2});
  const Spectrum spectrum = factor_eigen(a, with_vectors);
  if (const auto name = stacks.first_flagged(spectrum.info))
    fail("eigh: no convergence for ", *name);
  map("a * b", stacks.output(0), {spectrum.values, units});
  if (!with_vectors) return;
  map("c == c ? a * b : c", stacks.output(1), {spectrum.left, leading_signs(spectrum.left), units});
}

void qr(const KernelCall& call) {
  const Stacks stacks(call);
  const Array q = stacks.output(0);
  const Array r = stacks.output(1);
  const Array a = stacks.input();
  if (a.count() == 0) return fill_identity(q);
  const Array poison = poison_of(a);
  const Array units = normalise(a, {1});
  map("a + b", q, {factor_qr(a, q.size(2)), poison});
  const Array upper = a.narrowed(1, 0, r.size(1));
  map("i / c % b <= i % c ? a : 0", upper,
      {upper, Array::number(r.size(1)), Array::number(r.size(2))});
  map("a * b + c", r, {upper, units, poison});
}

void svd(const KernelCall& call) {
  const Factors factors = call.get<FactorAttributes>().factors;
  const Stacks stacks(call);
  const Array a = stacks.input();
  if (a.count() == 0) {
    fill_identity(stacks.output(1));
    return fill_identity(stacks.output(2));
  }
  const Spectrum spectrum = singular_values_of(a, factors);
  copy(stacks.output(0), spectrum.values);
  if (factors == Factors::kNone) return;
  const Array largest = spectrum.values.narrowed(2, 0, 1);
  map("b == b ? a : b", stacks.output(1), {spectrum.left, largest});
  map("b == b ? a : b", stacks.output(2), {spectrum.right, largest});
}

void pinv(const KernelCall& call) {
  const Stacks stacks(call);
  const Array a = stacks.input();
  if (a.count() == 0) return fill(stacks.output(1), 0);
  const Spectrum spectrum = singular_values_of(a, Factors::kReduced);
  const Array largest = spectrum.values.narrowed(2, 0, 1);
  const Array cutoff = mapped("fmax(fmax(0.0, a), b * c)", DType::kFloat64,
                              {stacks.input(1), stacks.input(2), largest});
  const Array kept = mapped("a > b", DType::kInt64, {spectrum.values, cutoff});
  reduce(Reduction::kSum, stacks.output(1), kept, {2});
  const Array scaled =
      mapped("c ? a / b : 0", DType::kFloat64, {spectrum.right, spectrum.values, kept});
  map("b == b ? a : b", stacks.output(0),
      {product_of(scaled, spectrum.left.transposed()), largest});
}

LAMINA_REGISTERS_KERNELS void register_orthogonal() {
  add_kernels({{kEigh, eigh}, {kQr, qr}, {kSvd, svd}, {kPinv, pinv}}, Repeatable::kNo);
}

}  // namespace

Spectrum singular_values_of(const Array& stack, Factors factors) {
  const bool is_wide = stack.size(1) < stack.size(2);
  const Array units = normalise(stack, {1, 2});
  Spectrum s = factor_singular(is_wide ? stack_of(stack.transposed()) : stack, factors);
  if (first_true(s.info)) fail("svd: no convergence");
  multiply_in_place(s.values, units);
  if (factors == Factors::kNone) return s;
  if (is_wide) std::swap(s.left, s.right);
  const int64_t paired = s.values.size(2);
  const Array signs = leading_signs(s.right);
  multiply_in_place(s.right, signs);
  multiply_in_place(s.left.narrowed(2, 0, paired), signs.narrowed(2, 0, paired));
  const Array extra = s.left.narrowed(2, paired, s.left.size(2) - paired);
  multiply_in_place(extra, leading_signs(extra));
  return s;
}

}  // namespace lamina::internal::gpu
