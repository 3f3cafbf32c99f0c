// The matrix exponential and its derivatives, by scaling and squaring a Taylor polynomial.
#include <array>
#include <cmath>

#include "lamina/backends/cpu/linalg/matrix.h"
#include "lamina/backends/cpu/linalg/workspace.h"

namespace lamina::internal::cpu {
namespace {

// A matrix together with its mixed derivatives along k directions. Entry s is the derivative along
// the directions whose bits are set in s.
using Jet = List<Matrix>;

// The product rule.
Jet multiply(const Jet& a, const Jet& b) {
  Jet product(a.size());
  for (size_t set = 0; set < a.size(); ++set) {
    multiply_into(product[set], a[0], b[set]);
    for (size_t part = set; part != 0; part = (part - 1) & set) {
      multiply_into(product[set], a[part], b[set ^ part], /*accumulate=*/true);
    }
  }
  return product;
}

void scale_by_power_of_two(Jet& x, int exponent) {
  for (Matrix& part : x) part *= std::ldexp(1.0, exponent);
}

// How many halvings bring `size` below 1. Negative if it is smaller already.
int halvings(double size) { return size > 0 ? std::ilogb(size) + 1 : -1024; }

double norm(const Matrix& a) { return a.cwiseAbs().colwise().sum().maxCoeff(); }

Jet exponential(Jet x) {
  int squarings = std::max(0, halvings(norm(x[0])));
  scale_by_power_of_two(x, -squarings);
  std::array<Jet, 5> powers = {Jet(), x, multiply(x, x)};
  powers[3] = multiply(powers[2], x);
  powers[4] = multiply(powers[2], powers[2]);

  // The series' tail is bounded by the growth of the powers. For a matrix far from normal that is
  // much less than its norm, and each needless squaring would double the rounding error.
  const double growth = std::max(std::cbrt(norm(powers[3][0])), std::pow(norm(powers[4][0]), 0.25));
  const int spare = std::clamp(-halvings(growth), 0, std::min(squarings, 64));
  squarings -= spare;
  for (int p = 1; p <= 4; ++p) scale_by_power_of_two(powers[p], spare * p);

  // Horner's rule in x⁴, up to x²³ / 23!. That leaves room for the terms that derivatives use up.
  Jet y(x.size(), Matrix::Zero(x[0].rows(), x[0].cols()));
  constexpr int kDegree = 23;
  std::array<double, kDegree + 1> factorial = {1};
  for (int k = 1; k <= kDegree; ++k) factorial[k] = factorial[k - 1] * k;
  for (int k = kDegree; k >= 0; --k) {
    if (k % 4 != 0) {
      for (size_t s = 0; s < y.size(); ++s) y[s] += powers[k % 4][s] / factorial[k];
      continue;
    }
    y[0].diagonal().array() += 1 / factorial[k];
    if (k > 0) y = multiply(y, powers[4]);
  }
  for (; squarings > 0; --squarings) y = multiply(y, y);
  return y;
}

void matrix_exp_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  const int64_t n = call.output().size(call.output().dim() - 1);
  Jet x(size_t{1} << (call.input_count() - 1), Matrix::Zero(n, n));
  for (int64_t i = 0; i < batch.size(); ++i) {
    load(batch, i, 0, x[0]);
    if (!x[0].allFinite() || !std::isfinite(norm(x[0]))) {
      batch.fill_with_nan(i);
      continue;
    }
    for (size_t k = 1; k < call.input_count(); ++k) load(batch, i, k, x[size_t{1} << (k - 1)]);
    store(batch, i, exponential(x).back());
  }
}

LAMINA_REGISTERS_KERNELS void register_exponential_kernel() {
  register_kernel(DeviceType::kCpu, kMatrixExp, matrix_exp_kernel);
}

}  // namespace
}  // namespace lamina::internal::cpu
