#include "lamina/backends/cpu/loops/gemm.h"

#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {

void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<float> a, MatrixRef<float> b, float* c,
          int64_t c_stride, bool accumulate) {
  loops<float>().multiply({m, n, k, a, b, c, c_stride, accumulate}, {});
}

void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<double> a, MatrixRef<double> b, double* c,
          int64_t c_stride, bool accumulate) {
  loops<double>().multiply({m, n, k, a, b, c, c_stride, accumulate}, {});
}

}  // namespace lamina::internal::cpu
