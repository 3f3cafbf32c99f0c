// Eigen's algorithms on Real, against the same on double.
#include <Eigen/Cholesky>
#include <Eigen/Geometry>
#include <Eigen/LU>

#include "lamina/real/real.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
template <class T>
using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;

template <class T>
Vector<T> by_cholesky(const Vector<T>& x) {
  const Eigen::Matrix<T, 3, 3> a = x.head(9).reshaped(3, 3);
  const Eigen::Matrix<T, 3, 3> definite = a * a.transpose() + Eigen::Matrix3d::Identity();
  return definite.llt().solve(x.template tail<3>());
}

template <class T>
Vector<T> by_lu(const Vector<T>& x) {
  const auto lu = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>(x.head(9).reshaped(3, 3)).lu();
  return lu.solve(x.tail(3)) * lu.determinant();
}

template <class T>
Vector<T> by_quaternions(const Vector<T>& x) {
  const Eigen::Quaternion<T> a = Eigen::Quaternion<T>(x.template head<4>()).normalized();
  const Eigen::Quaternion<T> b(Eigen::AngleAxis<T>(x[4], x.template segment<3>(5).normalized()));
  const Eigen::Quaternion<T> again((a * b.conjugate()).toRotationMatrix());
  return again.slerp(T(0.3), b) * x.template tail<3>();
}

void expect_as_on_doubles(Vector<Real> (*on_reals)(const Vector<Real>&),
                          Vector<double> (*on_doubles)(const Vector<double>&)) {
  const auto f = [&](X x) { return to_tensor(on_reals(real_vector(x))); };
  const auto fast = compile(jacfwd(f), {.fullgraph = true});
  // The seeds take different pivots and branches.
  for (const double seed : {1, 2, 3, 1}) {
    const Tensor x = wave({12}, seed);
    const Vector<double> plain = Eigen::Map<const Vector<double>>(x.data_ptr<const double>(), 12);
    EXPECT_TRUE(close(f(x), to_tensor(on_doubles(plain)), 1e-12));
    EXPECT_TRUE(gradcheck(f, x));
    EXPECT_TRUE(close(fast(x), jacrev(f)(x)));
  }
}

TEST(EigenOnReal, SolvesByCholesky) { expect_as_on_doubles(by_cholesky, by_cholesky); }
TEST(EigenOnReal, SolvesByPivotedLu) { expect_as_on_doubles(by_lu, by_lu); }
TEST(EigenOnReal, RotatesByQuaternions) { expect_as_on_doubles(by_quaternions, by_quaternions); }

TEST(EigenOnReal, ConvertsMatricesByRows) {
  const Tensor x = f64({{1, 2, 3}, {4, 5, 6}});
  auto matrix = real_matrix<2, 3>(x);
  x.zero_();
  matrix(1, 0) = 0.5;
  EXPECT_TRUE(close(to_tensor(matrix.transpose()), f64({{1, 0.5}, {2, 5}, {3, 6}})));
  EXPECT_TRUE(close(to_tensor(2.0 * matrix.row(0)), f64({2, 4, 6})));
  EXPECT_TRUE(close(to_tensor(real_vector(zeros({0}))), zeros({0}, DType::kFloat64)));
  EXPECT_TRUE(throws([&] { real_matrix<3, 2>(x); }, "does not have the sizes [3, 2]"));
  EXPECT_TRUE(throws([&] { real_vector(x); }, "needs a 1-dim tensor"));
}

}  // namespace
}  // namespace lamina::test
