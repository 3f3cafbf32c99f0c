// Fourier transforms, one dim at a time, each on a copy that has that dim last.
#include <cmath>

#include "lamina/backends/cuda/calls/fourier.h"
#include "lamina/backends/cuda/kernels/registry.h"

namespace lamina::internal::gpu {
namespace {

using enum FftAttributes::Kind;

void conjugate(const Array& pairs) { map("-a", pairs.selected(-1, 1), {pairs.selected(-1, 1)}); }

// The result is a view of new memory.
Array along(const Array& x, int64_t dim, FftAttributes::Kind kind, int64_t length, bool inverse) {
  const int64_t last = x.dim() - (kind == kFromReal ? 1 : 2);
  const Array lines = x.swapped(dim, last);
  const Array in = Array::make(lines.shape, x.dtype);
  copy(in, lines);
  Dims shape(in.shape.begin(), in.shape.begin() + last);
  shape.push_back(kind == kFromReal ? length / 2 + 1 : length);
  if (kind != kToReal) shape.push_back(2);
  const Array out = Array::make(shape, x.dtype);
  if (kind == kToReal) {
    if (!inverse) conjugate(in);
    fill(in.selected(-1, 1).selected(-1, 0), 0);
    if (length % 2 == 0) fill(in.selected(-1, 1).selected(-1, length / 2), 0);
  }
  transform_lines(out, in, kind, length, kind == kComplex ? inverse : kind == kToReal);
  if (kind == kFromReal && inverse) conjugate(out);
  return out.swapped(dim, last);
}

void fft(const KernelCall& call) {
  const auto& [kind, dims, length, inverse, halves] = call.get<FftAttributes>();
  Array x = call.input();
  auto points = static_cast<double>(length);
  if (kind != kToReal) x = along(x, dims.back(), kind, length, inverse);
  for (const int64_t dim : absl::MakeConstSpan(dims).first(dims.size() - 1)) {
    points *= static_cast<double>(x.size(dim));
    x = along(x, dim, kComplex, x.size(dim), inverse);
  }
  if (kind == kToReal) x = along(x, dims.back(), kind, length, inverse);
  map("a * b", call.output(),
      {x, Array::number(std::pow(points, -0.5 * static_cast<double>(halves)), x.dtype)});
}

// A CUDA graph would outlive the plans that it uses.
LAMINA_REGISTERS_KERNELS void register_fft() { add_kernels({{kFft, fft}}, Repeatable::kNo); }

}  // namespace
}  // namespace lamina::internal::gpu
