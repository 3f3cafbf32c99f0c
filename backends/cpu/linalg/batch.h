// Moves the matrices of a kernel call into and out of Eigen, one at a time.
//
// All arithmetic is in float64, on one matrix type. That makes float32 results correctly rounded
// for all but ill-conditioned inputs, and each of Eigen's algorithms is compiled only once.
#pragma once

#include <algorithm>
#include <limits>
#include <string>

#include "lamina/backends/cpu/linalg/pooled_eigen.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/linalg/primitives.h"

namespace lamina::internal::cpu {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;

class MatrixBatch {
 public:
  explicit MatrixBatch(const KernelCall& call)
      : call_(call),
        shape_(subshape(call.output().type.shape, 0, call.input().dim() - 2)),
        size_(product(Shape(shape_))) {}

  int64_t size() const { return size_; }

  // Whether matrix `i` of an operand is the one before it again, because the operand broadcasts.
  bool repeats(int64_t i, size_t operand = 0) const {
    return i > 0 && offset(i, operand) == offset(i - 1, operand);
  }

  void load(int64_t i, size_t operand, Matrix& to) const {
    const Dense& x = call_.input(operand);
    const int64_t last = x.dim() - 1;
    to.resize(x.size(last - 1), x.size(last));
    const int64_t first = offset(i, operand);
    const int64_t down = x.stride(last - 1);
    const int64_t across = x.stride(last);
    with_elements(x, [&](const auto* from) {
      for (int64_t c = 0; c < to.cols(); ++c) {
        for (int64_t r = 0; r < to.rows(); ++r) to(r, c) = from[first + r * down + c * across];
      }
    });
  }

  // Sets entry `i` of a floating-point output, which has as many elements as `from`.
  void store(int64_t i, size_t output, const Eigen::Ref<const Matrix>& from) const {
    with_elements(call_.output(output), [&](auto* to) {
      to += i * from.size();
      for (int64_t r = 0; r < from.rows(); ++r) {
        for (int64_t c = 0; c < from.cols(); ++c) *to++ = from(r, c);
      }
    });
  }

  void fill(int64_t i, size_t output, double value) const {
    const Dense& y = call_.output(output);
    const int64_t count = y.numel / size_;
    with_elements(y, [&](auto* to) { std::fill_n(to + i * count, count, value); });
  }

  // Marks the first `outputs` results of a matrix that has no answer.
  void fill_with_nan(int64_t i, size_t outputs = 1) const {
    for (size_t k = 0; k < outputs; ++k) fill(i, k, std::numeric_limits<double>::quiet_NaN());
  }

  // Matrix `i`, for an error message.
  std::string name(int64_t i) const {
    if (size_ == 1) return "the matrix";
    Dims position(shape_.size(), 0);
    for (int64_t d = last_dim(); d >= 0; i /= shape_[d--]) position[d] = i % shape_[d];
    return text("the matrix at ", position, " in the batch");
  }

 private:
  template <class F>
  static void with_elements(const Dense& x, F f) {
    x.dtype() == DType::kFloat32 ? f(x.data<float>()) : f(x.data<double>());
  }

  int64_t last_dim() const { return static_cast<int64_t>(shape_.size()) - 1; }

  int64_t offset(int64_t i, size_t operand) const {
    const Dense& x = call_.input(operand);
    int64_t total = 0;
    for (int64_t d = last_dim(); d >= 0; i /= shape_[d--]) {
      if (x.size(d) != 1) total += i % shape_[d] * x.stride(d);
    }
    return total;
  }

  const KernelCall& call_;
  const Dims shape_;
  const int64_t size_;
};

}  // namespace lamina::internal::cpu
