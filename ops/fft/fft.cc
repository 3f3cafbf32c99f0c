#include "lamina/ops/fft/fft.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/fft/primitives.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;
using enum FftAttributes::Kind;

namespace {

enum Direction : bool { kForward, kInverse };

struct Op {
  const char* name;
  FftAttributes::Kind kind;
  Direction direction;
};

Dims transformed_dims(const char* op, const Tensor& x, const Shape& sizes, const Dims& given) {
  check_rank_at_least(op, x, std::max<int64_t>(rank(sizes), 1));
  if (!sizes.empty() && !given.empty() && sizes.size() != given.size())
    fail(op, ": it needs one length for each of the dims ", given, ", and got ", sizes);
  Dims dims = normalize_dims(op, given, x);
  for (int64_t d = sizes.empty() ? 0 : x.dim() - rank(sizes); given.empty() && d < x.dim(); ++d)
    dims.push_back(d);
  return dims;
}

int64_t halves_of(const Op& op, std::string_view norm) {
  if (norm == "ortho") return 1;
  if (norm != "backward" && norm != "forward")
    fail(op.name, ": norm must be \"backward\", \"forward\" or \"ortho\", and is \"", norm, "\"");
  return (norm == "backward") == (op.direction == kInverse) ? 2 : 0;
}

Tensor resized(const Tensor& x, int64_t dim, SymInt size) {
  const SymInt own = x.shape()[dim];
  if (size == own) return x;
  if (size < own) return sliced(x, dim, 0, size);
  return dispatch(kUnslice, {x}, SliceAttributes{dim, 0, size, 1});
}

Tensor transform(const Op& op, const Tensor& x, const Shape& sizes, const Dims& given,
                 std::string_view norm) {
  if (op.kind == kFromReal && x.is_complex())
    fail(op.name, ": needs a real tensor, and got ", x.type(), ". Take its real(), or use fft.");
  FftAttributes fft = {op.kind, transformed_dims(op.name, x, sizes, given), 0, op.direction,
                       halves_of(op, norm)};
  const DType dtype = compute_dtype(floating_dtype(x.dtype()));
  Tensor input = op.kind == kFromReal ? x.to(dtype) : as_pairs(x.to(complex_dtype(dtype)));
  for (size_t i = 0; i < fft.dims.size(); ++i) {
    const SymInt own = x.shape()[fft.dims[i]];
    const bool is_half = op.kind == kToReal && i + 1 == fft.dims.size();
    fft.length = !sizes.empty() && sizes[i] != -1 ? sizes[i] : (is_half ? 2 * (own - 1) : own);
    if (fft.length < 1) {
      fail(op.name, ": needs at least one point, and the length for dim ", fft.dims[i], " of ",
           x.type(), " is ", fft.length);
    }
    check_sizes(op.name, with_size(input.shape(), fft.dims[i], fft.length));
    input = resized(input, fft.dims[i], is_half ? floordiv(fft.length, 2) + 1 : fft.length);
  }
  Tensor output = dispatch(kFft, {input}, fft);
  return op.kind == kToReal ? std::move(output) : from_pairs(output);
}

Tensor frequencies(const char* op, SymInt n, bool half, double d, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(default_dtype());
  if (!has_derivative(dtype)) fail(op, ": the dtype must be floating point, and is ", dtype);
  check_sizes(op, {n});
  const Tensor k = arange(half ? floordiv(n, 2) + 1 : n, options.device.value_or(Device::cpu()));
  return ((half ? k : where(k * 2 < n, k, k - n)).to(DType::kFloat64) / n / d).to(dtype);
}

Tensor shifted(const char* op, const Tensor& x, const Dims& given, int sign) {
  const Dims dims = reduced_dims(op, x, given);
  if (dims.empty()) return clone(x);
  Shape shifts;
  for (const int64_t dim : dims) shifts.push_back(sign * floordiv(x.shape()[dim], 2));
  return roll(x, shifts, dims);
}

}  // namespace

Tensor fft(const Tensor& x, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return transform({"fft", kComplex, kForward}, x, n ? Shape{*n} : Shape(), {dim}, norm);
}
Tensor ifft(const Tensor& x, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return transform({"ifft", kComplex, kInverse}, x, n ? Shape{*n} : Shape(), {dim}, norm);
}
Tensor rfft(const Tensor& x, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return transform({"rfft", kFromReal, kForward}, x, n ? Shape{*n} : Shape(), {dim}, norm);
}
Tensor irfft(const Tensor& x, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return transform({"irfft", kToReal, kInverse}, x, n ? Shape{*n} : Shape(), {dim}, norm);
}
Tensor hfft(const Tensor& x, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return transform({"hfft", kToReal, kForward}, x, n ? Shape{*n} : Shape(), {dim}, norm);
}
Tensor ihfft(const Tensor& x, std::optional<SymInt> n, int64_t dim, std::string_view norm) {
  return transform({"ihfft", kFromReal, kInverse}, x, n ? Shape{*n} : Shape(), {dim}, norm);
}

Tensor fft2(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"fft2", kComplex, kForward}, x, s, dim, norm);
}
Tensor ifft2(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"ifft2", kComplex, kInverse}, x, s, dim, norm);
}
Tensor rfft2(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"rfft2", kFromReal, kForward}, x, s, dim, norm);
}
Tensor irfft2(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"irfft2", kToReal, kInverse}, x, s, dim, norm);
}
Tensor hfft2(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"hfft2", kToReal, kForward}, x, s, dim, norm);
}
Tensor ihfft2(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"ihfft2", kFromReal, kInverse}, x, s, dim, norm);
}

Tensor fftn(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"fftn", kComplex, kForward}, x, s, dim, norm);
}
Tensor ifftn(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"ifftn", kComplex, kInverse}, x, s, dim, norm);
}
Tensor rfftn(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"rfftn", kFromReal, kForward}, x, s, dim, norm);
}
Tensor irfftn(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"irfftn", kToReal, kInverse}, x, s, dim, norm);
}
Tensor hfftn(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"hfftn", kToReal, kForward}, x, s, dim, norm);
}
Tensor ihfftn(const Tensor& x, const Shape& s, const Dims& dim, std::string_view norm) {
  return transform({"ihfftn", kFromReal, kInverse}, x, s, dim, norm);
}

Tensor fftfreq(SymInt n, double d, const TensorOptions& options) {
  return frequencies("fftfreq", n, /*half=*/false, d, options);
}
Tensor rfftfreq(SymInt n, double d, const TensorOptions& options) {
  return frequencies("rfftfreq", n, /*half=*/true, d, options);
}

Tensor fftshift(const Tensor& x, const Dims& dim) { return shifted("fftshift", x, dim, 1); }
Tensor ifftshift(const Tensor& x, const Dims& dim) { return shifted("ifftshift", x, dim, -1); }

}  // namespace lamina
