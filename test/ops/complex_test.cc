// Complex tensors: their values, views, derivatives and linear algebra.
#include <complex>
#include <sstream>

#include "test/support/ways.h"

namespace lamina::test {
namespace {

using namespace std::complex_literals;
using In = const Tensor&;
using Complex = std::complex<double>;
using Long = std::complex<long double>;
constexpr DType kC64 = DType::kComplex64;
constexpr DType kC128 = DType::kComplex128;

Tensor c128(const Literal& values) { return tensor(values, kC128); }

// The function of pairs that `f` is.
ListFunction on_pairs(const ListFunction& f) {
  return [f](const Tensors& pairs) {
    Tensors results = f({view_as_complex(pairs[0].clone())});
    for (Tensor& z : results) z = internal::real_view(z);
    return results;
  };
}

TEST(Complex, PromotesAsInPyTorch) {
  const Tensor z = ones({2}, kC64);
  EXPECT_EQ((z * f64({1, 2})).dtype(), kC128);
  EXPECT_EQ((z * f64(2)).dtype(), kC64);
  EXPECT_EQ((z * c128(1i)).dtype(), kC64);
  EXPECT_EQ((f64({1}) * tensor(1i)).dtype(), kC128);
  EXPECT_EQ((ones({2}) * c128(1i)).dtype(), kC64);
  EXPECT_EQ((arange(2) + 1i).dtype(), kC64);
  EXPECT_EQ((ones({2}, DType::kBFloat16) * 1i).dtype(), kC64);
  EXPECT_TRUE(close(f64({1, 2}) * (0.1 + 1i), c128({0.1 + 1i, 0.2 + 2i}), 0));
  EXPECT_TRUE(close(1i - f64({2}), c128({-2.0 + 1i}), 0));
  EXPECT_TRUE(close(where(tensor({true, false}), 1i, f64({5, 6})), c128({1i, 6}), 0));
  EXPECT_EQ(abs(z).dtype(), DType::kFloat32);
}

TEST(Complex, IsReadAndPrinted) {
  std::vector<Complex> memory = {1.5 - 2i, 30.25i};
  const Tensor z = from_blob(memory.data(), {2});
  z[0] *= 1i;
  EXPECT_EQ(memory[0], 2.0 + 1.5i);
  EXPECT_EQ(z[1].item<Complex>(), 30.25i);
  EXPECT_EQ(z.to(kC64).to_vector<Complex>(), memory);
  EXPECT_EQ(tensor(memory).dtype(), kC128);
  EXPECT_EQ(arange(2).to_vector<Complex>(), std::vector<Complex>({0, 1}));
  EXPECT_EQ((std::ostringstream() << z).str(), "tensor([2. +1.5j , 0.+30.25j], complex128)");
}

TEST(Complex, AnImaginaryPartIsNeverDroppedSilently) {
  const Tensor z = c128({1i, 2});
  const Tensor x = f64({1, 2});
  EXPECT_TRUE(throws([&] { z.to(DType::kFloat64); }, "cannot hold the imaginary parts"));
  EXPECT_TRUE(throws([&] { x.copy_(z); }, "cannot hold the imaginary parts"));
  EXPECT_TRUE(throws([&] { x *= 1i; }, "cannot be written into"));
  EXPECT_TRUE(throws([&] { x.fill_(1i); }, "does not fit"));
  EXPECT_TRUE(throws([&] { f64({1i}); }, "does not fit"));
  EXPECT_TRUE(throws([&] { z[0].item<double>(); }, "Take its real()"));
  EXPECT_TRUE(throws([&] { z.to_vector<double>(); }, "Take its real()"));
  EXPECT_TRUE(close(x, f64({1, 2}), 0));
  for (const Function& f :
       std::vector<Function>{[](In w) { return w < 1; }, [](In w) { return floor(w); },
                             [](In w) { return amax(w); }, [](In w) { return argsort(w); },
                             [](In w) { return relu(w); }, [](In w) { return erf(w); },
                             [](In w) { return w % 2; }, [](In w) { return softmax(w, 0); }}) {
    EXPECT_TRUE(refuses_everywhere([&](In y) { return f(y * 1i); }, {3}, "complex"));
  }
}

TEST(Complex, FunctionsOfRealMatricesRefuseThemByName) {
  const Tensor z = eye(2, kC128);
  EXPECT_TRUE(throws([&] { matrix_sqrt(z); }, "matrix_sqrt: needs a real matrix"));
  EXPECT_TRUE(throws([&] { matrix_log(z); }, "matrix_log: needs a real matrix"));
  EXPECT_TRUE(throws([&] { polar_factor(z); }, "polar_factor: needs a real matrix"));
}

struct Case {
  const char* name;
  Function ours;
  Long (*exact)(const Long&);
};

std::vector<Case> functions() {
#define CASE(f)                                                            \
  {                                                                        \
#f, [](In z) { return f(z); }, [](const Long& z) { return std::f(z); } \
  }
  return {
      CASE(exp),
      CASE(log),
      CASE(log10),
      CASE(sqrt),
      CASE(sin),
      CASE(cos),
      CASE(tan),
      CASE(sinh),
      CASE(cosh),
      CASE(tanh),
      CASE(asin),
      CASE(acos),
      CASE(atan),
      CASE(asinh),
      CASE(acosh),
      CASE(atanh),
      {"reciprocal", reciprocal, [](const Long& z) { return 1.0L / z; }},
      {"quotient", [](In z) { return (z + 1i) / z; }, [](const Long& z) { return (z + 1il) / z; }},
      {"sgn", sgn, [](const Long& z) { return z / std::abs(z); }},
      {"expm1", [](In z) { return expm1(z); },
       [](const Long& z) {
         return std::abs(z) < 1 ? 2.0L * std::sinh(z / 2.0L) * std::exp(z / 2.0L)
                                : std::exp(z) - 1.0L;
       }},
      {"log1p", [](In z) { return log1p(z); },
       [](const Long& z) {
         return std::abs(z) < 0.5 ? 2.0L * std::atanh(z / (z + 2.0L)) : std::log(z + 1.0L);
       }},
      {"sigmoid", [](In z) { return sigmoid(z); },
       [](const Long& z) { return 1.0L / (1.0L + std::exp(-z)); }}};
#undef CASE
}

// The parts run from tiny to huge, and both zeros lie on each side of every cut.
TEST(Complex, FunctionsAreAccurateOverTheWholePlane) {
  for (const DType dtype : {kC64, kC128}) {
    const double most = internal::largest_finite(dtype);
    const Tensor sizes = f64({0, 4 / most, 1e-20, 1e-6, 0.3, 0.999, 1.001, 1.7, 25,
                              std::log(most) + 0.2, 1e20, most / 4});
    const Tensor parts = cat({sizes, -sizes}).to(internal::real_dtype(dtype));
    const Tensor z = complex(parts, parts.unsqueeze(1)).flatten();
    const std::vector<Complex> points = z.to_vector<Complex>();
    for (const Case& f : functions()) {
      for (const Tensor& result : {f.ours(z), compile(f.ours)(z)}) {
        const std::vector<Complex> found = result.to_vector<Complex>();
        for (size_t i = 0; i < points.size(); ++i) {
          const Long exact = f.exact(points[i]);
          if (!(std::abs(exact.real()) < most && std::abs(exact.imag()) < most)) continue;
          EXPECT_LE(std::abs(Long(found[i]) - exact),
                    8 * (internal::epsilon(dtype) * std::abs(exact) + 1 / most))
              << f.name << points[i] << " is " << found[i] << " in " << dtype;
        }
      }
    }
  }
}

TEST(Complex, FunctionsHaveTheirDerivativesOnTheAxesToo) {
  const Tensor z = c128({0.3 + 0.4i, -1.2 + 0.7i, 0.6, 0.5i, -0.8i});
  for (const Case& f : functions()) {
    // The cut of acosh runs through 0.6.
    const Tensor at = std::string(f.name) == "acosh" ? z + 1 : z;
    EXPECT_TRUE(derivatives_agree(on_pairs([&](const Tensors& w) { return Tensors{f.ours(w[0])}; }),
                                  {view_as_real(at)}))
        << f.name;
  }
}

TEST(Complex, PowersAndQuotientsAtZeroAndInfinity) {
  const Tensor zero = c128({0, 0, 0, 0});
  const Tensor powers = c128({0, 1, 2.5 + 1i, 0.5});
  EXPECT_TRUE(close(pow(zero, powers), c128({1, 0, 0, 0}), 0));
  const Tensor slopes =
      std::get<1>(jvp([&](In z) { return pow(z, powers); }, zero, ones_like(zero)));
  EXPECT_TRUE(close(slopes.slice(0, 0, 3), c128({0, 1, 0}), 0));
  EXPECT_FALSE(isfinite(slopes[3]).item<bool>());
  EXPECT_TRUE(close(pow(c128(1.0 + 1i), 8), c128(16), 0));
  EXPECT_TRUE(close(pow(f64(-8), Complex(1.0 / 3)), c128(1.0 + std::sqrt(3.0) * 1i)));
  EXPECT_TRUE(close(1 / c128(Complex(INFINITY, 3)), c128(0), 0));
  EXPECT_TRUE(isinf(1 / c128(0)).item<bool>());
  EXPECT_TRUE(close(imag(exp(c128(1000))), f64(0), 0));
}

TEST(Complex, AGradientFollowsPyTorchsConvention) {
  const Tensor z = c128({1.0 + 2i, -3i});
  const auto loss = [](In w) { return sum(square(abs(w)) + real(w * (2.0 + 5i))); };
  const Tensor expected = 2 * z + (2.0 - 5i);
  EXPECT_TRUE(close(grad(loss)(z), expected));
  EXPECT_TRUE(close(compile(grad(loss))(z), expected));
  EXPECT_TRUE(close(grad(compile(loss))(z), expected));
  EXPECT_TRUE(close(jacrev(loss)(z), expected));
  const Tensor leaf = z.clone().requires_grad_();
  loss(leaf).backward();
  EXPECT_TRUE(close(leaf.grad(), expected));
  const auto [value, pullback] = vjp([](In w) { return w * w; }, z);
  EXPECT_TRUE(close(pullback(c128({1, 1i})), conj(2 * z) * c128({1, 1i})));
  EXPECT_TRUE(gradcheck([](In w) { return exp(w) * conj(w); }, z));
  EXPECT_TRUE(close(jacfwd([](In t) { return exp(1i * t); })(f64(0)), c128(1i)));
  EXPECT_TRUE(throws([&] { jacfwd(loss)(z); }, "the arguments must be real"));
  EXPECT_TRUE(throws([&] { grad([](In w) { return sum(w); })(z); }, "floating-point"));
}

// Writes through a real view, a complex view and the tensor itself, each after a read of another.
Tensor written_through_views(In z) {
  const Tensor y = z * 2;
  const Tensor parts = view_as_real(y);
  const Tensor row = y[1];
  imag(y) *= real(z);
  row *= 1i;
  view_as_complex(parts[0])[2] = sum(parts[1]);
  return cat({y.flatten(), row, parts.flatten()});
}

Tensor written_by_formula(In z) {
  const Tensor y = complex(2 * real(z), 2 * imag(z) * real(z));
  const Tensor row = y[1] * 1i;
  const Tensor all = cat({y[0].slice(0, 0, 2), sum(real(row) + imag(row)).unsqueeze(0), row});
  return cat({all, row, stack({real(all), imag(all)}, 1).flatten()});
}

LAMINA_IN_EVERY_WAY(ComplexPrograms);

TEST_P(ComplexPrograms, RealAndComplexViewsShareTheirElements) {
  const Tensor z = complex_wave({2, 3}, 1);
  EXPECT_TRUE(close(run(written_through_views, z), written_by_formula(z)));
  const auto slope = [](Tensor (*f)(In)) { return grad([f](In w) { return sum(abs(f(w) + 5)); }); };
  EXPECT_TRUE(close(run(slope(written_through_views), z), slope(written_by_formula)(z)));
  const Tensor batch = complex_wave({4, 2, 3}, 2);
  EXPECT_TRUE(close(run(vmap(written_through_views), batch), vmap(written_by_formula)(batch)));
}

TEST(Complex, EagerAutogradFollowsWritesThroughViews) {
  const Tensor z = complex_wave({2, 3}, 1).requires_grad_();
  sum(abs(written_through_views(z) + 5)).backward();
  EXPECT_TRUE(
      close(z.grad(), grad([](In w) { return sum(abs(written_by_formula(w) + 5)); })(z.detach())));
}

TEST_P(ComplexPrograms, ArgumentsAreWrittenAndResultsViewThem) {
  const Tensor z = c128({{1.0 + 2i, 3i}, {4, 5.0 - 1i}});
  const Tensor pairs = f64({{1, 2}, {3, 4}});
  const Tensors out = run(
      [](const Tensors& t) {
        real(t[0]) += 1;
        const Tensor fresh = t[0] * 1i;
        return Tensors{imag(t[0])[1], view_as_complex(t[1]), fresh, real(fresh)};
      },
      {z.t(), pairs});
  EXPECT_TRUE(close(z, c128({{2.0 + 2i, 1.0 + 3i}, {5, 6.0 - 1i}}), 0));
  for (const int k : {0, 1, 3}) out[k].fill_(7);
  EXPECT_TRUE(close(z, c128({{2.0 + 2i, 1.0 + 7i}, {5, 6.0 + 7i}}), 0));
  EXPECT_TRUE(close(pairs, f64({{7, 0}, {7, 0}}), 0));
  EXPECT_TRUE(close(out[2][0], c128({7.0 + 2i, 7.0 + 5i}), 0));
}

TEST(Complex, ACompiledFunctionSeesThatItsArgumentsOverlap) {
  const auto f = compile([](In z, In parts) {
    parts *= 2;
    return z + 0;
  });
  const Tensor z = c128({1.0 + 2i, 3i});
  EXPECT_TRUE(close(f(z, f64({1, 1})), c128({1.0 + 2i, 3i}), 0));
  EXPECT_TRUE(close(f(z, imag(z)), c128({1.0 + 4i, 6i}), 0));
  EXPECT_TRUE(throws([] { view_as_complex(ones({5}).slice(0, 1).view({2, 2})); }, "offset even"));
}

TEST_P(ComplexPrograms, LoopsAndBranchesCarryThem) {
  const auto orbit = [](In c) {
    const auto step = [&](In z, In k) {
      return std::tuple(cond(
                            k == 1, [&] { return conj(z); }, [&] { return z * z + c; }),
                        sum(z));
    };
    const auto [last, sums] = scan(step, zeros_like(c), arange(3));
    return cat({last, sums});
  };
  const Tensor c = complex_wave({3}, 1);
  EXPECT_TRUE(close(run(orbit, c), cat({conj(c * c) + c, stack({c128(0), sum(c), conj(sum(c))})})));
  EXPECT_TRUE(close(run(grad([&](In w) { return sum(imag(orbit(w))); }), c), 1i - 2i * conj(c)));
}

TEST(Complex, AChainOfOpsIsOneKernel) {
  const auto f =
      compile([](In z, In x, const Scalar& c) { return exp(z * x * c) / (1 + conj(z)); });
  const Tensor z = complex_wave({1000}, 1);
  const Tensor x = wave({1000}, 2);
  for (const Complex c : {1.0 + 2i, 1.0 + 3i})
    EXPECT_TRUE(close(f(z, x, c), exp(z * x * c) / (1 + conj(z)), 1e-14));
  EXPECT_NE(f.explain().find("1 fused kernel"), std::string::npos) << f.explain();
}

TEST(Complex, ReductionsAndProducts) {
  const Tensor z = complex_wave({5, 3}, 1);
  const std::vector<Complex> values = z.t()[0].to_vector<Complex>();
  Complex product = 1;
  for (const Complex value : values) product *= value;
  EXPECT_TRUE(close(prod(z, 0)[0], c128(product)));
  EXPECT_TRUE(close(cumprod(z, 0)[-1], prod(z, 0)));
  EXPECT_TRUE(close(var(z), sum(square(abs(z - mean(z)))) / 14));
  for (const int64_t columns : {1, 8}) {
    const Tensor w = complex_wave({2, 3, columns}, 2);
    EXPECT_TRUE(close(matmul(z, w), sum(z.unsqueeze(-1) * w.unsqueeze(1), -2)));
    EXPECT_TRUE(close(einsum("ik,bkj->bij", {z, w}), matmul(z, w)));
  }
  EXPECT_TRUE(close(vdot(z[0], z[0]), square(vector_norm(z[0])).to(kC128)));
}

Tensor identity(SymInt n) { return eye(n, kC128); }

TEST_P(ComplexPrograms, FactorsMultiplyBackToTheMatrix) {
  for (const Shape& shape : {Shape{2, 5, 3}, Shape{3, 5}, Shape{1, 1}, Shape{20, 20}}) {
    const Tensor a = complex_wave(shape, 1);
    const Tensor gram = matmul(a, a.mH()) + identity(a.size(-2));
    const Tensors f = run(
        [](const Tensors& t) {
          const auto [q, r] = qr(t[0]);
          const auto [u, s, vh] = svd(t[0], false);
          const auto [w, v] = eigh(t[1], "U");
          const Tensor l = cholesky(t[1]);
          return Tensors{matmul(q, triu(r)),
                         matmul(u * s.unsqueeze(-2), vh),
                         matmul(t[1], cholesky_solve(t[0], l)),
                         matmul(t[1], solve(t[1], t[0])),
                         matmul(matmul(t[0], pinv(t[0])), t[0]),
                         matmul(v * w.unsqueeze(-2), v.mH()),
                         matmul(l, l.mH())};
        },
        {a, gram});
    for (size_t k = 0; k < f.size(); ++k) EXPECT_TRUE(close(f[k], k < 5 ? a : gram)) << shape << k;
  }
}

TEST(Complex, SquareMatrixFunctions) {
  const Tensor a = complex_wave({4, 4}, 1);
  const Tensor b = complex_wave({4, 4}, 2);
  const auto [w, v] = eig(a);
  EXPECT_TRUE(close(matmul(a, v), v * w));
  EXPECT_TRUE(close(vector_norm(v, 2, 0), ones({4}, DType::kFloat64)));
  EXPECT_TRUE(close(det(a), prod(w)));
  const auto [sign, size] = slogdet(a);
  EXPECT_TRUE(close(sign * exp(size), prod(w)));
  EXPECT_TRUE(close(matrix_exp(a), matmul(v * exp(w), inv(v))));
  const auto [lu, pivots] = lu_factor(a);
  EXPECT_TRUE(close(matmul(a.mH(), lu_solve(lu, pivots, b, true, true)), b));
  EXPECT_TRUE(close(matmul(lu_solve(lu, pivots, b, false), a), b));
  const auto [u, s, vh] = svd(a.slice(1, 0, 2) * 1e200);
  EXPECT_TRUE(close(matmul(u.mH(), u), identity(4)));
  EXPECT_TRUE(close(s / 1e200, svdvals(a.slice(1, 0, 2))));
  EXPECT_TRUE(all(isnan(svdvals(a * NAN))).item<bool>());
  EXPECT_EQ(std::get<0>(eigh(a.to(kC64))).dtype(), DType::kFloat32);
}

TEST(Eig, OfRealMatrices) {
  EXPECT_TRUE(close(eigvals(f64({{0, -2}, {2, 0}})), c128({-2i, 2i})));
  EXPECT_TRUE(close(eigvals(zeros({2, 2})), zeros({2}, kC64), 0));
  EXPECT_TRUE(close(eigvals(f64({{1, 1}, {0, 1}})), c128({1, 1})));
  EXPECT_EQ(eigvals(zeros({3, 0, 0})).shape(), Shape({3, 0}));
  // Without balancing, the first of these is lost.
  const Tensor scales = f64({1, 1e10, 1e20});
  const Tensor companion = f64({{6, -11, 6}, {1, 0, 0}, {0, 1, 0}}) * scales / scales.unsqueeze(1);
  EXPECT_TRUE(close(eigvals(companion), c128({1, 2, 3}), 1e-13));
  const auto f = [](const Tensors& t) {
    const auto [w, v] = eig(t[0]);
    return Tensors{view_as_real(w), view_as_real(v), abs(eigvals(t[0]))};
  };
  EXPECT_TRUE(derivatives_agree(f, {f64({{0.3, -2, 0.1}, {1, 0.2, 0.5}, {0.4, -0.3, 2}})}));
}

TEST(Complex, DrawsHaveIndependentParts) {
  const Generator generator(3);
  const Tensor z = randn({40000}, generator, DType::kComplex128);
  EXPECT_TRUE(close(mean(square(abs(z))), f64(1), 0.01));
  EXPECT_TRUE(close(abs(mean(z * z)), f64(0), 0.02));
  const Tensor u = view_as_real(rand({40000}, generator, DType::kComplex64));
  EXPECT_TRUE(close(cov(u.t()) * 12, eye(2), 0.02));
  EXPECT_TRUE(close(mean(u, 0), tensor({0.5, 0.5}), 0.01));
}

TEST(Complex, FactorisationsHaveTheirDerivatives) {
  const auto f = on_pairs([](const Tensors& t) {
    const auto [q, r] = qr(t[0]);
    const auto [u, s, vh] = svd(t[0], false);
    return Tensors{q, r, u, s, vh, std::get<0>(lu_factor(t[0])), pinv(t[0])};
  });
  for (const Shape& shape : {Shape{3, 2}, Shape{2, 3}})
    EXPECT_TRUE(derivatives_agree(f, {view_as_real(complex_wave(shape, 1))})) << shape;
}

}  // namespace
}  // namespace lamina::test
