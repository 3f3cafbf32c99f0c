#include "lamina/backends/cuda/calls/translation.h"

#include <climits>

#include "lamina/core/base/error.h"

namespace lamina::internal::gpu {
namespace {

constexpr int kLargestBatchedLu = 256;
constexpr int kLargestBatchedJacobi = 32;

// The stride of a dim of size 1 places no element, so it is taken to be whatever suits.
std::optional<int64_t> leading_dimension(int64_t length, int64_t step, int64_t lines, int64_t gap) {
  if (length > 1 && step != 1) return std::nullopt;
  if (lines == 1) return length;
  return gap >= length ? std::optional(gap) : std::nullopt;
}

std::optional<int64_t> batch_stride(const Dims& shape, const Dims& strides) {
  int64_t stride = 0;
  int64_t count = 1;
  for (size_t d = shape.size() - 2; d-- > 0; count *= shape[d]) {
    if (shape[d] == 1) continue;
    if (count == 1) stride = strides[d];
    if (strides[d] != stride * count) return std::nullopt;
  }
  return stride;
}

template <size_t kCount>
bool narrow_into(std::array<int, kCount>& to, const int64_t* from) {
  for (size_t i = 0; i < kCount; ++i) {
    if (from[i] < 0 || from[i] > INT_MAX) return false;
    to[i] = static_cast<int>(from[i]);
  }
  return true;
}

}  // namespace

std::optional<BlasOperand> blas_operand(const Dims& shape, const Dims& strides) {
  const size_t row = shape.size() - 2;
  const size_t column = shape.size() - 1;
  const std::optional<int64_t> step = batch_stride(shape, strides);
  if (!step) return std::nullopt;
  if (const auto ld = leading_dimension(shape[column], strides[column], shape[row], strides[row])) {
    return BlasOperand{false, *ld, *step};
  }
  if (const auto ld = leading_dimension(shape[row], strides[row], shape[column], strides[column])) {
    return BlasOperand{true, *ld, *step};
  }
  return std::nullopt;
}

bool Gemm::is_small() const {
  return std::max({m, n, k, batch, a.leading, b.leading, c.leading}) <= INT_MAX;
}

Gemm gemm_of(const Dims& out, int64_t inner, BlasOperand left, BlasOperand right) {
  const int64_t rows = out[out.size() - 2];
  const int64_t columns = out.back();
  return {.m = columns,
          .n = rows,
          .k = inner,
          .batch = product(subshape(Shape(out), 0, -2)),
          .a = right,
          .b = left,
          .c = {false, columns, rows * columns}};
}

uint32_t alignment_of(const void* first, const BlasOperand& operand, int64_t element_bytes) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(first) | operand.leading * element_bytes |
                        operand.batch_stride * element_bytes | 256;
  return static_cast<uint32_t>(bits & (0 - bits));
}

std::optional<DnnConvolution> dnn_convolution(const ConvShapes& s) {
  for (const Dims* shape : {&s.x, &s.w, &s.y}) {
    const int64_t count = product(Shape(*shape));
    if (count == 0 || count > INT_MAX) return std::nullopt;
  }
  DnnConvolution c = {.groups = static_cast<int>(s.groups)};
  if (!narrow_into(c.x, s.x.data()) || !narrow_into(c.w, s.w.data()) ||
      !narrow_into(c.y, s.y.data()) || !narrow_into(c.stride, s.stride.data()) ||
      !narrow_into(c.padding, s.padding.data()) || !narrow_into(c.dilation, s.dilation.data())) {
    return std::nullopt;
  }
  for (const size_t axis : {0, 1}) {
    const int64_t padded = s.x[2 + axis] + 2 * s.padding[axis];
    const int64_t span = (s.w[2 + axis] - 1) * s.dilation[axis] + 1;
    if (padded > INT_MAX || span > padded ||
        s.y[2 + axis] != 1 + (padded - span) / s.stride[axis]) {
      return std::nullopt;
    }
  }
  return c;
}

SolverStack solver_stack(const Dims& shape) {
  if (std::max({shape[0], shape[1], shape[2]}) > INT_MAX || shape[1] * shape[2] > INT_MAX) {
    fail(
        "CUDA: cuSOLVER takes fewer than 2^31 matrices, of fewer than 2^31 elements each, and got ",
        shape);
  }
  const auto rows = static_cast<int>(shape[1]);
  return {static_cast<int>(shape[0]), rows, static_cast<int>(shape[2]), std::max(rows, 1),
          shape[1] * shape[2]};
}

bool suits_batched_lu(const SolverStack& stack) {
  return stack.count > 1 && stack.rows <= kLargestBatchedLu;
}

bool suits_batched_jacobi(const SolverStack& stack) {
  return stack.count > 1 && std::max(stack.rows, stack.columns) <= kLargestBatchedJacobi;
}

}  // namespace lamina::internal::gpu
