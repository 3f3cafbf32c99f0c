// Moves the matrices of a kernel call into and out of working memory.
//
// All arithmetic is in float64. That makes float32 results correctly rounded for all but
// ill-conditioned inputs, and each algorithm is compiled only once.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/loops/gemm.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/linalg/primitives.h"

namespace lamina::internal::cpu {

class MatrixBatch {
 public:
  explicit MatrixBatch(const KernelCall& call);

  int64_t size() const { return size_; }
  int64_t rows(size_t operand = 0) const { return call_.input(operand).size(rank_); }
  int64_t columns(size_t operand = 0) const { return call_.input(operand).size(rank_ + 1); }

  // Calls `body(begin, end)` over `count` parts of the batch, on all threads if that pays. Each
  // part takes about `flops`. Where the parts are few and large, they run in turn, and each may use
  // the threads itself.
  static void share(int64_t count, double flops, absl::FunctionRef<void(int64_t, int64_t)> body);

  // The length of the runs of matrices that are all the same one, because the operand broadcasts.
  int64_t run_length(size_t operand = 0) const;

  // Matrix `i` where it lies, if it is float64 with contiguous rows, or else a null pointer.
  MatrixRef<double> in_place(int64_t i, size_t operand) const;

  // Copies matrix `i`, by rows or by columns, which are contiguous and `stride` apart.
  void load_rows(int64_t i, size_t operand, double* to, int64_t stride) const {
    load_part(i, operand, 0, columns(operand), to, stride);
  }
  void load_columns(int64_t i, size_t operand, double* to, int64_t stride) const;
  // Copies `count` of its columns, by rows.
  void load_part(int64_t i, size_t operand, int64_t first, int64_t count, double* to,
                 int64_t stride) const;
  // Copies the matrices from `first`. Beyond the end of the batch, it repeats the last.
  void load_group(int64_t first, size_t operand, const Interleaved& to) const;

  // Sets entry `i` of a floating-point output, which is a matrix or a row.
  void store(int64_t i, size_t output, MatrixRef<double> from) const;
  // Sets `count` of that matrix's columns.
  void store_part(int64_t i, size_t output, int64_t first, int64_t count,
                  MatrixRef<double> from) const;
  void store_group(int64_t first, size_t output, const Interleaved& from) const;
  void fill(int64_t i, size_t output, double value) const;
  // Marks the first `outputs` results of a matrix that has no answer.
  void fill_with_nan(int64_t i, size_t outputs = 1) const;

  bool is_finite(int64_t i, size_t operand = 0) const;

  // Matrix `i`, for an error message.
  std::string name(int64_t i) const;

 private:
  int64_t offset(int64_t i, const Dense& x) const;
  template <class F>
  void with_matrix(int64_t i, size_t operand, F f) const;

  const KernelCall& call_;
  const int64_t rank_;
  const Dims shape_;
  const int64_t size_;
};

}  // namespace lamina::internal::cpu
