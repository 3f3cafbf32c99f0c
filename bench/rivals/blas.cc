// matmul beside OpenBLAS and oneDNN, in float32 GFLOPS on one core. See run_blas.
#if __has_include(<cblas.h>) && __has_include(<dnnl.h>)
#include <cblas.h>
#include <dnnl.h>

#include <cstdio>

#include "bench/rivals/timing.h"
#include "lamina/lamina.h"

using namespace lamina;

namespace {

// `count` products of [m, k] by [k, n]. A T in `layout` says that the factor is a transpose.
// Returns whether the three results agree.
bool compare(int count, int m, int k, int n, const char* layout) {
  const bool turns_a = layout[0] == 'T';
  const bool turns_b = layout[1] == 'T';
  const Tensor left = turns_a ? rand({count, k, m}) : rand({count, m, k});
  const Tensor right = turns_b ? rand({count, n, k}) : rand({count, k, n});
  const Tensor a = turns_a ? left.mT() : left;
  const Tensor b = turns_b ? right.mT() : right;
  const int a_stride = turns_a ? m : k;
  const int b_stride = turns_b ? k : n;
  const Tensor by_blas = zeros({count, m, n});
  const Tensor by_dnnl = zeros({count, m, n});

  const double operations = 2.0 * count * m * k * n;
  const int calls = static_cast<int>(1e8 / operations) + 1;
  const auto on_each = [&](const Tensor& result, auto multiply) {
    return
        [=, x = left.data_ptr<float>(), y = right.data_ptr<float>(), z = result.data_ptr<float>()] {
          for (int call = 0; call < calls; ++call) {
            for (int64_t i = 0; i < count; ++i)
              multiply(x + i * m * k, y + i * k * n, z + i * m * n);
          }
        };
  };
  const auto ours = [&] {
    for (int call = 0; call < calls; ++call) matmul(a, b);
  };
  const auto blas = on_each(by_blas, [&](const float* x, const float* y, float* z) {
    cblas_sgemm(CblasRowMajor, turns_a ? CblasTrans : CblasNoTrans,
                turns_b ? CblasTrans : CblasNoTrans, m, n, k, 1, x, a_stride, y, b_stride, 0, z, n);
  });
  const auto dnnl = on_each(by_dnnl, [&](const float* x, const float* y, float* z) {
    dnnl_sgemm(layout[0], layout[1], m, n, k, 1, x, a_stride, y, b_stride, 0, z, n);
  });
  std::printf("| %d | %d x %d x %d | %s |", count, m, k, n, layout);
  for (const double seconds : least_times(21, {ours, blas, dnnl}))
    std::printf(" %.0f |", operations * calls / seconds / 1e9);
  std::puts("");
  return allclose(matmul(a, b), by_blas, 1e-4) && allclose(matmul(a, b), by_dnnl, 1e-4);
}

}  // namespace

int main() {
  set_num_threads(1);
  std::printf("%s\n| Stack | m x k x n | Layout | Lamina | OpenBLAS | oneDNN |\n",
              openblas_get_config());
  bool agree = compare(1, 1024, 1024, 1024, "NN");
  agree &= compare(1, 512, 256, 1024, "NT");
  agree &= compare(1, 256, 512, 1024, "TN");
  agree &= compare(16, 128, 64, 128, "NT");
  agree &= compare(1, 10136, 8, 32, "NN");
  agree &= compare(1, 32, 10136, 8, "TN");
  agree &= compare(1, 3, 10000, 3, "TN");
  agree &= compare(1, 1, 1024, 1024, "NN");
  agree &= compare(64, 128, 1, 128, "NN");
  agree &= compare(1000, 6, 6, 6, "NN");
  return agree ? 0 : 1;
}
#endif
