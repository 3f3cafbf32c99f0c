#include "lamina/backends/cpu/linalg/batch.h"

#include <cmath>
#include <limits>

#include "lamina/backends/cpu/linalg/copy_matrix.h"
#include "lamina/backends/cpu/threads/grain.h"

namespace lamina::internal::cpu {
namespace {

template <class F>
void with_elements(const Dense& x, F f) {
  x.dtype() == DType::kFloat32 ? f(x.data<float>()) : f(x.data<double>());
}

}  // namespace

MatrixBatch::MatrixBatch(const KernelCall& call)
    : call_(call),
      rank_(call.input().dim() - 2),
      shape_(subshape(call.output().type.shape, 0, rank_)),
      size_(product(Shape(shape_))) {}

void MatrixBatch::share(int64_t count, double flops,
                        absl::FunctionRef<void(int64_t, int64_t)> body) {
  const auto cost = static_cast<int64_t>(std::min(flops / 2 + 32, 1e18));
  shares_whole(count, cost) ? cpu::share(count, cost, body) : body(0, count);
}

int64_t MatrixBatch::run_length(size_t operand) const {
  const Dense& x = call_.input(operand);
  int64_t length = 1;
  for (int64_t d = rank_ - 1; d >= 0 && (x.size(d) == 1 || x.stride(d) == 0); --d)
    length *= shape_[d];
  return std::max<int64_t>(length, 1);
}

int64_t MatrixBatch::offset(int64_t i, const Dense& x) const {
  int64_t total = 0;
  for (int64_t d = rank_ - 1; d > 0; i /= shape_[d--]) {
    if (x.size(d) != 1) total += i % shape_[d] * x.stride(d);
  }
  return rank_ == 0 || x.size(0) == 1 ? total : total + i * x.stride(0);
}

template <class F>
void MatrixBatch::with_matrix(int64_t i, size_t operand, F f) const {
  const Dense& x = call_.input(operand);
  if (x.numel == 0) return;
  with_elements(x, [&]<class T>(const T* data) {
    f(MatrixRef<T>{data + offset(i, x), x.stride(rank_), x.stride(rank_ + 1)});
  });
}

MatrixRef<double> MatrixBatch::in_place(int64_t i, size_t operand) const {
  const Dense& x = call_.input(operand);
  if (x.dtype() != DType::kFloat64 || x.stride(rank_ + 1) != 1) return {};
  return {x.data<double>() + offset(i, x), x.stride(rank_), 1};
}

void MatrixBatch::load_columns(int64_t i, size_t operand, double* to, int64_t stride) const {
  with_matrix(i, operand, [&](auto from) {
    copy_matrix(columns(operand), rows(operand), flipped(from), to, stride);
  });
}

void MatrixBatch::load_part(int64_t i, size_t operand, int64_t first, int64_t count, double* to,
                            int64_t stride) const {
  with_matrix(i, operand, [&](auto from) {
    from.data += first * from.column_stride;
    copy_matrix(rows(operand), count, from, to, stride);
  });
}

void MatrixBatch::load_group(int64_t first, size_t operand, const Interleaved& to) const {
  const Dense& x = call_.input(operand);
  if (x.contiguous && x.numel == size_ * to.rows * to.columns && first + to.count <= size_) {
    const int64_t area = to.rows * to.columns;
    return with_elements(x, [&]<class T>(const T* data) {
      copy_matrix(area, to.count, MatrixRef<T>{data + first * area, 1, area}, to.data, to.count);
    });
  }
  for (int64_t i = 0; i < to.count; ++i) {
    with_matrix(std::min(first + i, size_ - 1), operand, [&](auto from) {
      double* next = to.data + i;
      for (int64_t r = 0; r < to.rows; ++r) {
        for (int64_t c = 0; c < to.columns; ++c, next += to.count)
          *next = from.data[r * from.row_stride + c * from.column_stride];
      }
    });
  }
}

void MatrixBatch::store(int64_t i, size_t output, MatrixRef<double> from) const {
  const Dense& y = call_.output(output);
  store_part(i, output, 0, y.size(y.dim() - 1), from);
}

void MatrixBatch::store_part(int64_t i, size_t output, int64_t first, int64_t count,
                             MatrixRef<double> from) const {
  const Dense& y = call_.output(output);
  if (y.numel == 0) return;
  const int64_t height = y.dim() == rank_ + 2 ? y.size(rank_) : 1;
  const int64_t width = y.size(y.dim() - 1);
  with_elements(y, [&](auto* to) {
    copy_matrix(height, count, from, to + i * height * width + first, width);
  });
}

void MatrixBatch::store_group(int64_t first, size_t output, const Interleaved& from) const {
  const int64_t area = from.rows * from.columns;
  with_elements(call_.output(output), [&](auto* to) {
    copy_matrix(std::min(from.count, size_ - first), area,
                MatrixRef<double>{from.data, 1, from.count}, to + first * area, area);
  });
}

void MatrixBatch::fill(int64_t i, size_t output, double value) const {
  const Dense& y = call_.output(output);
  const int64_t count = y.numel / size_;
  with_elements(y, [&](auto* to) { std::fill_n(to + i * count, count, value); });
}

void MatrixBatch::fill_with_nan(int64_t i, size_t outputs) const {
  for (size_t k = 0; k < outputs; ++k) fill(i, k, std::numeric_limits<double>::quiet_NaN());
}

bool MatrixBatch::is_finite(int64_t i, size_t operand) const {
  bool finite = true;
  with_matrix(i, operand, [&](auto x) {
    for (int64_t r = 0; r < rows(operand); ++r) {
      for (int64_t c = 0; c < columns(operand); ++c)
        finite = finite && std::isfinite(x.data[r * x.row_stride + c * x.column_stride]);
    }
  });
  return finite;
}

std::string MatrixBatch::name(int64_t i) const {
  if (size_ == 1) return "the matrix";
  Dims position(shape_.size(), 0);
  for (int64_t d = rank_ - 1; d >= 0; i /= shape_[d--]) position[d] = i % shape_[d];
  return text("the matrix at ", position, " in the batch");
}

}  // namespace lamina::internal::cpu
