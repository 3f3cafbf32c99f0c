#include "lamina/backends/cpu/loops/gemm.h"

#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {

// Each is one build of simd/multiply.cc.
extern "C" void lamina_half_gemm_baseline(const HalfProduct& product);
#ifdef LAMINA_HAS_AVX_LOOPS
extern "C" void lamina_half_gemm_avx2(const HalfProduct& product);
extern "C" void lamina_half_gemm_avx512(const HalfProduct& product);
#endif

void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<float> a, MatrixRef<float> b, float* c,
          int64_t c_stride, bool accumulate) {
  loops<float>().multiply({m, n, k, a, b, c, c_stride, accumulate}, {});
}

void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<double> a, MatrixRef<double> b, double* c,
          int64_t c_stride, bool accumulate) {
  loops<double>().multiply({m, n, k, a, b, c, c_stride, accumulate}, {});
}

void gemm(const HalfProduct& product) {
#ifdef LAMINA_HAS_AVX_LOOPS
  const InstructionSet set = instruction_set();
  if (set == InstructionSet::kAvx512) return lamina_half_gemm_avx512(product);
  if (set == InstructionSet::kAvx2) return lamina_half_gemm_avx2(product);
#endif
  lamina_half_gemm_baseline(product);
}

}  // namespace lamina::internal::cpu
