#include "lamina/ops/fft/primitives.h"

#include <algorithm>
#include <numbers>

#include "lamina/ops/complex.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal {
namespace {

using enum FftAttributes::Kind;

SymInt half_of(SymInt length) { return floordiv(length, 2) + 1; }

TensorType infer_fft(const Call& call, int /*output*/) {
  const auto& fft = call.get<FftAttributes>();
  TensorType type = call.x().type();
  Shape& shape = type.shape;
  bool fits = type.dtype == DType::kFloat32 || type.dtype == DType::kFloat64;
  if (fft.kind != kFromReal) {
    fits = fits && !shape.empty() && shape.back() == 2;
    if (fits) shape.pop_back();
  }
  for (const int64_t dim : fft.dims)
    fits = fits && dim >= 0 && dim < rank(shape) && shape[dim] >= 1;
  if (!fits || fft.length < 1 ||
      shape[fft.dims.back()] != (fft.kind == kToReal ? half_of(fft.length) : fft.length)) {
    fail("fft: cannot transform the dims ", fft.dims, " of ", call.x().type());
  }
  shape[fft.dims.back()] = fft.kind == kFromReal ? half_of(fft.length) : fft.length;
  if (fft.kind != kToReal) shape.push_back(2);
  return type;
}

void validate_fft(const Call& call) {
  const auto& fft = call.get<FftAttributes>();
  expect(!fft.dims.empty(), "it names no dim");
  for (const int64_t dim : fft.dims)
    expect(std::ranges::count(fft.dims, dim) == 1, "it names a dim twice");
  expect(fft.halves >= 0 && fft.halves <= 2, "it has no such norm");
}

// How many entries of the whole spectrum each entry of the half stands for, along `dim` of `half`.
Tensor multiplicities(const Tensor& half, int64_t dim, SymInt length) {
  const Tensor k = arange(half_of(length), half.device());
  const Tensor counts = ((k != 0) & (k * 2 != length)).to(real_dtype(half.dtype())) + 1;
  return reshaped(counts, with_size(Shape(half.shape().size(), 1), dim, half_of(length)));
}

// The adjoint of a transform is the one with the other sign.
TensorList transpose_fft(const TransposeCall& call) {
  FftAttributes fft = call.get<FftAttributes>();
  fft.inverse = !fft.inverse;
  const Tensor& cotangent = call.cotangent();
  const auto adjoint = [&](const Tensor& x, FftAttributes::Kind kind) {
    fft.kind = kind;
    return dispatch(kFft, {x}, fft);
  };
  const auto weights = [&](const Tensor& half) {
    return multiplicities(half, fft.dims.back(), fft.length);
  };
  if (fft.kind == kComplex) return results(adjoint(cotangent, kComplex));
  if (fft.kind == kFromReal) return results(adjoint(cotangent * (1 / weights(cotangent)), kToReal));
  const Tensor half = adjoint(cotangent, kFromReal);
  return results(half * weights(half));
}

// A product with the transform's matrix for each dim, which takes quadratic time.
TensorList decompose_fft(const Call& call) {
  const auto& fft = call.get<FftAttributes>();
  const DType dtype = complex_dtype(call.x().dtype());
  Tensor z = fft.kind == kFromReal ? call.x().to(dtype) : from_pairs(call.x());
  for (const int64_t dim : fft.dims) {
    const bool is_last = dim == fft.dims.back();
    const SymInt n = is_last ? fft.length : z.size(dim);
    if (is_last && fft.kind == kToReal) z = z * multiplicities(z, dim, n);
    const Tensor times = arange(z.size(dim), z.device());
    const Tensor turns =
        outer(times, arange(is_last && fft.kind == kFromReal ? half_of(n) : n, z.device())) % n;
    const Tensor angles =
        turns.to(DType::kFloat64) / n * ((fft.inverse ? 2 : -2) * std::numbers::pi);
    const Tensor size = pow(full({}, n, angles.options()), -0.5 * static_cast<double>(fft.halves));
    z = movedim(matmul(movedim(z, dim, -1), polar(size, angles).to(dtype)), -1, dim);
  }
  return results(fft.kind == kToReal ? real(z) : as_pairs(z));
}

}  // namespace

constinit const Primitive kFft = {
    .name = "fft",
    .family = Family::kFourier,
    .attributes = &kSchema<FftAttributes>,
    .infer = infer_fft,
    .validate = validate_fft,
    .jvp = linear_jvp,
    .transpose = transpose_fft,
    .batch =
        [](const BatchCall& call) {
          FftAttributes fft = call.get<FftAttributes>();
          fft.dims = behind_batch(std::move(fft.dims));
          return again(call, {call.x()}, fft);
        },
    .decompose = decompose_fft,
    .can_fail = false,
};

}  // namespace lamina::internal
