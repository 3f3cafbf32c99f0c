#include "lamina/backends/cpu/linalg/complex_matrices.h"

#include <algorithm>
#include <limits>

#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/ops/linalg/complex_primitives.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::cpu {
namespace {

using RowMajor = Eigen::Matrix<Complex, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

void store_factor(const Dense& out, int64_t first, int64_t count, const ComplexMatrix& factor) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  const int64_t parts = is_complex(out.dtype()) ? 2 : 1;
  visit_dtype(real_dtype(out.dtype()), [&]<class T>(T) {
    T* to = out.data<T>() + first * parts;
    for (int64_t k = 0; k < count; ++k) {
      const Complex z =
          factor.size() == 0 ? Complex(kNaN, kNaN) : factor(k / factor.cols(), k % factor.cols());
      *to++ = convert_element<T>(z.real());
      if (parts == 2) *to++ = convert_element<T>(z.imag());
    }
  });
}

}  // namespace

void factorise_each(const KernelCall& call,
                    absl::FunctionRef<ComplexFactors(ComplexMatrix&)> factorise) {
  const Dense& x = call.input();
  const int64_t rows = x.size(x.dim() - 2);
  const int64_t columns = x.size(x.dim() - 1);
  const int64_t count = product(subshape(x.type.shape, 0, x.dim() - 2));
  const Tensor wide =
      execute({kConvert, {x.view(x.type, x.layout)}, {}}, {x.type.shape, DType::kComplex128});
  share(count, 1024 + rows * columns * std::min(rows, columns), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      ComplexMatrix a = Eigen::Map<const RowMajor>(
          as_dense(wide)->data<Complex>() + i * rows * columns, rows, columns);
      ComplexFactors factors = factorise(a);
      factors.resize(call.primitive().output_count);
      for (size_t k = 0; k < factors.size(); ++k) {
        const int64_t size = call.output(k).numel / count;
        store_factor(call.output(k), i * size, size, factors[k]);
      }
    }
  });
}

double normalise(ComplexMatrix& a) {
  const double largest =
      a.size() == 0 ? 0 : std::max(a.real().cwiseAbs().maxCoeff(), a.imag().cwiseAbs().maxCoeff());
  const double unit =
      largest == 0 ? 1 : std::ldexp(1.0, std::clamp(std::ilogb(largest), -1022, 1022));
  a *= 1 / unit;
  return unit;
}

Complex fix_phase(Eigen::Ref<Eigen::VectorXcd> vector) {
  const double bar = vector.cwiseAbs().maxCoeff() * kLeadingShare;
  int64_t leading = 0;
  while (std::abs(vector[leading]) < bar) ++leading;
  const double size = std::abs(vector[leading]);
  const Complex turn = std::conj(vector[leading]) / size;
  vector *= turn;
  vector[leading] = size;
  return turn;
}

}  // namespace lamina::internal::cpu
