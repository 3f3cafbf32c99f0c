// The two views between complex numbers and pairs, and the public ops on them.
#include "lamina/ops/complex/parts.h"

#include <numbers>

#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/complex.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

void check_part(const char* op, const Tensor& x) {
  if (x.dtype() == DType::kFloat32 || x.dtype() == DType::kFloat64) return;
  fail(op, ": needs float32 or float64, and got ", x.type(), ". Convert it with to().");
}

TensorType infer_pairs(const Call& call, int /*output*/) {
  if (!call.x().is_complex())
    fail("view_as_real: needs a complex tensor, and got ", call.x().type());
  return pair_type(call.x().type());
}

TensorType infer_complex(const Call& call, int /*output*/) {
  const Tensor& x = call.x();
  check_part("view_as_complex", x);
  if (x.dim() == 0 || x.shape().back() != 2)
    fail("view_as_complex: the last dim must have size 2, and the tensor is ", x.type());
  return complex_type(x.type());
}

std::optional<Layout> complex_layout(const Call& call, const Layout& pairs) {
  const Shape& shape = call.x().shape();
  if (shape.empty()) return std::nullopt;
  bool is_whole = pairs.strides.back() == 1 && mod(pairs.offset, 2) == 0;
  Layout layout = {{}, floordiv(pairs.offset, 2)};
  for (size_t d = 0; d + 1 < shape.size(); ++d) {
    is_whole = is_whole && (identical(shape[d], 1) || mod(pairs.strides[d], 2) == 0);
    layout.strides.push_back(floordiv(pairs.strides[d], 2));
  }
  return is_whole || product(shape) == 0 ? std::optional(layout) : std::nullopt;
}

// A plan calls it beside an op that takes complex operands, where it cannot use a view.
void copy_pairs(const KernelCall& call) {
  store(*as_dense(call.output().pairs()), *as_dense(call.input().pairs()));
}

LAMINA_REGISTERS_KERNELS void register_pair_views() {
  for (const DeviceType device : {DeviceType::kCpu, DeviceType::kCuda}) {
    register_kernel(device, kViewAsReal, copy_pairs);
    register_kernel(device, kViewAsComplex, copy_pairs);
  }
}

void check_parts(const char* op, const Tensor& a, const Tensor& b) {
  check_part(op, a);
  check_same_dtype(op, a, b);
  broadcast_shape(op, {a, b});
}

}  // namespace

constinit const Primitive kViewAsReal = {
    .name = "view_as_real",
    .family = Family::kMovement,
    .infer = infer_pairs,
    .jvp = linear_jvp,
    .transpose = [](const TransposeCall& call) { return results(from_pairs(call.cotangent())); },
    .batch = batch_leading,
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      return pair_layout(call.x().dtype(), layout);
    },
    .can_fail = false,
};

constinit const Primitive kViewAsComplex = {
    .name = "view_as_complex",
    .family = Family::kMovement,
    .infer = infer_complex,
    .jvp = linear_jvp,
    .transpose = [](const TransposeCall& call) { return results(as_pairs(call.cotangent())); },
    .batch = batch_leading,
    .view = complex_layout,
    .can_fail = false,
};

Parts parts_of(const Tensor& z) {
  if (!z.is_complex()) return {z, zeros_of(z.type())};
  const Tensor pairs = as_pairs(z);
  return {dispatch(kSelect, {pairs}, SelectAttributes{z.dim(), 0}),
          dispatch(kSelect, {pairs}, SelectAttributes{z.dim(), 1})};
}

Tensor joined_parts(const Tensor& re, const Tensor& im) {
  const Shape shape = broadcast_shape("complex", {re, im});
  const Shape column = with_dim(shape, rank(shape), 1);
  return from_pairs(concatenated(
      {reshaped(expanded(re, shape), column), reshaped(expanded(im, shape), column)}, rank(shape)));
}

}  // namespace internal

using namespace internal;

Tensor complex(const Tensor& real, const Tensor& imag) {
  check_parts("complex", real, imag);
  return joined_parts(real, imag);
}

Tensor polar(const Tensor& abs, const Tensor& angle) {
  check_parts("polar", abs, angle);
  return joined_parts(abs * cos(angle), abs * sin(angle));
}

Tensor view_as_real(const Tensor& z) { return apply_view(kViewAsReal, z); }

Tensor view_as_complex(const Tensor& pairs) {
  const Operand operand(pairs);
  const Call call{kViewAsComplex, {&operand, 1}, {}};
  infer_complex(call, 0);
  if (!complex_layout(call, layout_of(pairs))) {
    fail("view_as_complex: the last stride must be 1, and the other strides and the offset even. ",
         "This ", pairs.type(), " has the strides ", pairs.strides(), ".\n  Pass a clone() of it.");
  }
  return apply_view(kViewAsComplex, pairs);
}

Tensor real(const Tensor& z) { return z.is_complex() ? select(view_as_real(z), -1, 0) : z; }

Tensor imag(const Tensor& z) {
  if (!z.is_complex()) fail("imag: needs a complex tensor, and got ", z.type());
  return select(view_as_real(z), -1, 1);
}

Tensor conj(const Tensor& z) {
  if (!z.is_complex()) return z;
  const auto [x, y] = parts_of(z);
  return joined_parts(x, -y);
}

Tensor angle(const Tensor& z) {
  if (z.is_complex()) {
    const auto [x, y] = parts_of(z);
    return atan2(y, x);
  }
  const Tensor x = z.to(floating_dtype(z.dtype()));
  return where(isnan(x), x, (x < 0).to(x.dtype()) * std::numbers::pi);
}

Tensor sgn(const Tensor& z) {
  if (!z.is_complex()) return sign(z);
  const Tensor size = abs(z);
  return where(size == 0, 0, z / size);
}

Tensor Tensor::real() const { return lamina::real(*this); }
Tensor Tensor::imag() const { return lamina::imag(*this); }
Tensor Tensor::conj() const { return lamina::conj(*this); }
Tensor Tensor::mH() const { return mT().conj(); }

}  // namespace lamina
