#include <cmath>
#include <complex>

#include "test/compiler/export/exported_functions.h"
#include "test/support/support.h"

// The linter runs with no build, and so without this header.
#if __has_include("test/compiler/export/exported.h")
#include "test/compiler/export/exported.h"
#else
bool pose_jacobian(const double*, double*);
namespace robot {
namespace nets {
bool layer_gradient(const float*, const int64_t*, int64_t, int64_t, int64_t, float*);
}  // namespace nets
bool rolled_out(const double*, const double*, double*);
bool factored(const double*, double*);
bool careful(const double*, double*);
bool chain_jacobians(const double*, const double*, double*, double*);
bool noisy_walk(const double*, uint64_t, uint64_t*, double*);
bool filtered(const std::complex<double>*, std::complex<double>*);
bool shot(const double*, double*);
bool fitted(const double*, double*);
bool saliency(const double*, const double*, double*, double*);
bool counted(const float*, int64_t*, float*);
bool half_layer(const uint16_t*, const uint16_t*, uint16_t*, uint16_t*);
bool brain_layer(const uint16_t*, const uint16_t*, uint16_t*, uint16_t*);
}  // namespace robot
#endif

namespace lamina::test {
namespace {

TEST(Export, GivesASmallJacobian) {
  const Tensor q = wave({3}, 1);
  const Tensor out = zeros({3, 3}, q.options());
  ASSERT_TRUE(::pose_jacobian(q.data_ptr<double>(), out.data_ptr<double>()));
  EXPECT_TRUE(close(out, pose_jacobian(q), 1e-14));
}

TEST(Export, ServesOtherSizesAndRefusesBadIndicesAndBrokenGuards) {
  for (const int64_t n : {30, 7, 211}) {
    const Tensor x = wave({n, 40}, 1, DType::kFloat32);
    const Tensor rows = remainder(arange(2 * n) * 3, n);
    const Tensor out = zeros_like(x);
    const auto run = [&](int64_t width) {
      return robot::nets::layer_gradient(x.data_ptr<float>(), rows.data_ptr<int64_t>(), n, width,
                                         2 * n, out.data_ptr<float>());
    };
    ASSERT_TRUE(run(40));
    EXPECT_TRUE(close(out, layer_gradient(x, rows)));
    EXPECT_FALSE(run(39));
    rows[5] = tensor(n);
    EXPECT_FALSE(run(40));
  }
}

TEST(Export, TakesComplexNumbersAndFourierTransforms) {
  using Complex = std::complex<double>;
  const Tensor z = complex(wave({6}, 1), wave({6}, 2));
  const Tensor out = zeros_like(z);
  ASSERT_TRUE(robot::filtered(z.data_ptr<Complex>(), out.data_ptr<Complex>()));
  EXPECT_TRUE(close(out, filtered(z), 1e-14));
}

TEST(Export, TakesConvolutionsAndTheirGradients) {
  const Tensor x = wave({2, 4, 9, 11}, 1);
  const Tensor w = wave({6, 2, 3, 2}, 2);
  const Tensor by_x = ones_like(x);
  const Tensor by_w = ones_like(w);
  ASSERT_TRUE(robot::saliency(x.data_ptr<double>(), w.data_ptr<double>(), by_x.data_ptr<double>(),
                              by_w.data_ptr<double>()));
  EXPECT_TRUE(close(by_x, std::get<0>(saliency(x, w)), 1e-12));
  EXPECT_TRUE(close(by_w, std::get<1>(saliency(x, w)), 1e-12));
}

TEST(Export, KeepsSolvers) {
  // The end is 1 / (1 + rate), so no rate gives a negative one.
  double goal = 0.25;
  double slope = 0;
  ASSERT_TRUE(robot::shot(&goal, &slope));
  EXPECT_NEAR(slope, -16, 1e-6);
  goal = -1;
  EXPECT_FALSE(robot::shot(&goal, &slope));
  const Tensor y = f64({1, 3});
  const Tensor out = zeros_like(y);
  ASSERT_TRUE(robot::fitted(y.data_ptr<double>(), out.data_ptr<double>()));
  EXPECT_TRUE(close(out, log(mean(y)) + y / 2, 1e-7));
}

TEST(Export, KeepsLoopsAndBranches) {
  const Tensor state = wave({500}, 1);
  const Tensor controls = wave({20}, 2);
  const Tensor out = zeros_like(controls);
  ASSERT_TRUE(robot::rolled_out(state.data_ptr<double>(), controls.data_ptr<double>(),
                                out.data_ptr<double>()));
  EXPECT_TRUE(close(out, rolled_out(state, controls)));
}

TEST(Export, KeepsLiteralsCancellationAndSelection) {
  const double x[] = {0, 1, 0.7};
  double y[9] = {};
  ASSERT_TRUE(robot::careful(x, y));
  EXPECT_EQ(std::vector(y, y + 8), (std::vector<double>{0, 0.1, 0.7 * 0.1, 0, 0, 0, 0, 1}));
  EXPECT_DOUBLE_EQ(y[8], std::log(0.7) + 1);
}

TEST(Export, KeepsFactorisations) {
  const Tensor a = wave({40, 40}, 1);
  const Tensor out = zeros_like(a);
  ASSERT_TRUE(robot::factored(a.data_ptr<double>(), out.data_ptr<double>()));
  EXPECT_TRUE(close(out, factored(a)));
  a[{39, 0}] = NAN;
  EXPECT_FALSE(robot::factored(a.data_ptr<double>(), out.data_ptr<double>()));
}

TEST(Export, GivesALongJacobianAlsoWhereASlopeIsInfinite) {
  for (const double radius : {0.4, 0.0}) {
    const Tensor q = wave({11}, 1), r = f64({0.7, radius, 0.2});
    const auto [by_q, by_r] = chain_jacobians(q, r);
    const Tensor out_q = zeros(by_q.shape(), q.options()), out_r = zeros(by_r.shape(), q.options());
    ASSERT_TRUE(robot::chain_jacobians(q.data_ptr<double>(), r.data_ptr<double>(),
                                       out_q.data_ptr<double>(), out_r.data_ptr<double>()));
    EXPECT_TRUE(close(out_q, by_q));
    EXPECT_TRUE(close(out_r, by_r));
  }
}

TEST(Export, DrawsWhatTheGeneratorWould) {
  const Tensor x = wave({5}, 1);
  const Tensor out = zeros_like(x);
  manual_seed(42);
  uint64_t draws = 0;
  for (int call = 0; call < 2; ++call) {
    ASSERT_TRUE(robot::noisy_walk(x.data_ptr<double>(), 42, &draws, out.data_ptr<double>()));
    EXPECT_TRUE(close(out, noisy_walk(x)));
    EXPECT_EQ(draws, default_generator().get_state().draws);
  }
}

TEST(Export, WritesAnInput) {
  const float x[] = {1, 2};
  int64_t calls = 4;
  float y[2] = {};
  ASSERT_TRUE(robot::counted(x, &calls, y));
  EXPECT_EQ(calls, 5);
  EXPECT_EQ(y[1], 10);
}

TEST(Export, TakesSixteenBitFloatsAsTheirBits) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Tensor x = wave({35, 37}, 1, dtype), w = round(wave({37, 37}, 2, dtype) * 3);
    x[0].slice(0, 0, 5).copy_(f64({NAN, INFINITY, -0.0, 0x3p-24, 60000}));
    const auto [y, z] = narrow_layer(x, w);
    const Tensor out_y = zeros_like(y), out_z = zeros_like(z);
    const auto exported = dtype == DType::kFloat16 ? robot::half_layer : robot::brain_layer;
    ASSERT_TRUE(exported(bits_in(x), bits_in(w), bits_in(out_y), bits_in(out_z)));
    EXPECT_TRUE(close(out_y, y, 0));
    EXPECT_TRUE(close(out_z, z, 0));
  }
}

TEST(Export, RefusesWhatItCannotWrite) {
  const Tensor x = eye(30);
  const auto refuses = [&](const Function& f, std::string_view name, std::string_view why) {
    return throws([&] { export_cpp(make_fx(f)(x), name); }, why);
  };
  const auto same = [](const Tensor& y) { return y; };
  for (const char* name : {"", "a b", "2d", "a::", "int", "f() {} //", "a\nb"}) {
    EXPECT_TRUE(refuses(same, name, "cannot name a C++ function")) << name;
  }
  EXPECT_TRUE(
      refuses([](const Tensor& y) { return eigvalsh(y); }, "f", "cannot export the op eigh"));
  EXPECT_TRUE(
      refuses([](const Tensor& y) { return det(complex(y, y)); }, "f", "cannot export the op"));
  EXPECT_TRUE(refuses([](const Tensor& y) { return y + rand({1}) + rand({1}, Generator(1)); }, "f",
                      "two generators"));
  EXPECT_TRUE(refuses([](const Tensor& y) { return y.to(DType::kFloat8E5M2); }, "f",
                      "has a float8_e5m2 tensor"));
  EXPECT_TRUE(refuses(
      [](const Tensor& y) {
        return scatter_add(y.to(DType::kFloat16), 0, y.to(DType::kInt64), y.to(DType::kFloat16));
      },
      "f", "its sums need float32"));
  const Tensor total = zeros({});
  EXPECT_TRUE(refuses([&](const Tensor& y) { return total.add_(sum(y)); }, "f",
                      "writes to a captured tensor"));
}

}  // namespace
}  // namespace lamina::test
