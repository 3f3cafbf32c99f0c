// Every primitive has all its rules, and they are right to second order.
#include <set>
#include <string>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/nn/attention.h"
#include "lamina/ops/special/support.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using internal::Primitive;
using X = const Tensor&;

// Each takes a 2 x 2 matrix with distinct entries in (0, 1).
std::vector<Function> programs() {
  const auto other = [](X x) { return x.t() * 1.5 + 0.1; };
  const auto definite = [](X x) { return matmul(x, x.t()) + eye(2, x.options()); };
  const auto join = [](const auto& tuple) {
    Tensors parts;
    for (const Tensor& part : tree_leaves(tuple)) parts.push_back(part.flatten());
    return cat(parts);
  };
  std::vector<Function> all;
  for (const auto unary : std::initializer_list<Tensor (*)(X)>{
           exp,  expm1, log,  log1p, log2, log10, sqrt,  sigmoid, sin,        cos,    tan,     asin,
           acos, atan,  sinh, cosh,  tanh, asinh, atanh, erf,     erfc,       lgamma, digamma, abs,
           neg,  clone, sum,  prod,  amax, amin,  det,   inv,     matrix_exp, cbrt,   erfinv}) {
    all.emplace_back(unary);
  }
  for (const auto binary : std::initializer_list<Tensor (*)(const Operand&, const Operand&)>{
           add, sub, mul, div, pow, fmod, atan2, hypot, copysign, maximum, minimum}) {
    all.emplace_back([=](X x) {
      return cat({binary(x, other(x)[0]), binary(x, 0.3), binary(0.7, x)});
    });
  }
  const std::vector<Function> rest = {
      [](X x) { return acosh(x + 1); },
      [](X x) { return internal::scale(x, x.t()); },
      [](X x) {
        return internal::dispatch(internal::kChain, {x, x.t()});
      },
      [](X x) {
        return internal::dispatch(internal::kUnscale, {x, x.t()});
      },
      [](X x) { return internal::scale_matmul(x, x.t()); },
      [](X x) { return internal::seldom(x > 0.5, x * x, x.t()); },
      [](X x) { return grad([](X y) { return sum(tanh(y) * sigmoid(y)); })(x); },
      [](X x) { return internal::perturbation(x * x) + detach(x * x); },
      [](X x) { return vector_norm(x, 3, 0); },
      [](X x) { return where(x > 0.5, x * x, x.t()); },
      [](X x) {
        return x.reshape({4, 1}).expand({2, 4, 3}).permute({2, 0, 1}).slice(2, 1, 4, 2)[1];
      },
      [](X x) { return x.flatten().unfold(0, 2, 1).flip(0); },
      [](X x) { return grad([](X y) { return prod(y.slice(1, 1)); })(x); },
      [](X x) {
        const Tensor y = x.clone();
        y.diagonal() *= x[1];
        return Tensor(y);
      },
      [](X x) {
        return cumsum(x, 0) * cumprod(x.flatten(), 0).view({2, 2});
      },
      [](X x) { return jacrev([](X y) { return cumprod(y, 0); })(x.flatten()); },
      [](X x) {
        return gather(x, 1, tensor({{1, 1, 0}}));
      },
      [](X x) {
        return scatter(x, 0, tensor({{1, 0}, {1, 1}}), x * x);
      },
      [](X x) {
        return scatter_add(x, 0, tensor({{1, 0}, {1, 1}}), x * x);
      },
      [=](X x) { return cholesky(definite(x)); },
      [=](X x) { return std::get<0>(cholesky_ex(definite(x))); },
      [](X x) { return std::get<0>(lu_factor(x.flip(0))); },
      [](X x) { return logsumexp(x, 0); },
      [](X x) {
        // Newton's method finds the point below which 60% of the distribution lies.
        const Tensor a = detach(x) * 4 + 1;
        Tensor y = a;
        for (int step = 0; step < 6; ++step)
          y = y - (igamma(a, y) - 0.6) * exp(y + lgamma(a) - (a - 1) * log(y));
        return internal::special::as_log_gamma_quantile(x * 4 + 1, log(y));
      },
      [=](X x) { return join(eigh(definite(x))); },
      [=](X x) { return join(svd(x)); },
      [=](X x) { return join(qr(x)); },
      [=](X x) { return join(slogdet(x)); },
      [](X x) {
        return pinv(cat({x, x * x}));
      },
      [](X x) { return grad(det)(x); },
      [](X x) { return irfft2(rfft2(x) * fft(x)); },
      [=](X x) {
        const Tensor z = complex(x, cos(x.t() * 3));
        return view_as_real(
            join(std::tuple(std::get<0>(lu_factor(z)), qr(z), eigh(z), svd(z), eig(z))));
      },
      [](X x) {
        const auto loss = [](X a, X b) { return sum(square(conv2d(a, b, {}, {.padding = 1}))); };
        const auto [da, db] = grad<0, 1>(loss)(x.view({1, 1, 2, 2}), x.t().reshape({1, 1, 2, 2}));
        return da * db;
      },
      [](X x) {
        const auto loss = [](X a) {
          return sum(sin(internal::tiled_attention({a, a.t(), a * a, {}, {}, {.causal = true}})));
        };
        return grad(loss)(x);
      }};
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

Tensor point() { return f64({{0.62, 0.23}, {0.41, 0.87}}); }

TEST(Registry, EveryPrimitiveHasAllItsRules) {
  std::set<std::string> names;
  for (const Primitive* primitive : internal::registered_primitives()) {
    SCOPED_TRACE(primitive->name);
    EXPECT_TRUE(names.insert(primitive->name).second);
    EXPECT_NE(primitive->infer, nullptr);
    EXPECT_NE(internal::find_kernel(*primitive, Device::cpu()), nullptr);
    if (primitive->operand_count == 0) continue;
    EXPECT_NE(primitive->jvp, nullptr);
    // The batching level itself reduces that one, since its result is not batched.
    EXPECT_EQ(primitive->batch == nullptr, primitive == &internal::kAnyExample);
    EXPECT_TRUE(primitive->jvp != internal::linear_jvp || primitive->transpose != nullptr);
  }
  EXPECT_TRUE(names.contains("add"));
}

TEST(Registry, EveryPrimitiveWithADerivativeIsInAProgramBelow) {
  // Finite differences cannot see through the rounding of a conversion, which has its own test.
  // So has the product that takes only 16-bit floats, in test/backends/half_products_test.cc.
  std::set<std::string_view> covered = {"convert", "wide_matmul"};
  for (const Function& f : programs()) {
    auto traced = make_fx(f)(point());
    traced.graph().remove_dead_nodes();
    for (const Node& node : traced.graph().nodes()) covered.insert(node.op());
  }
  for (const Primitive* primitive : internal::registered_primitives()) {
    if (primitive->operand_count == 0 || primitive->jvp == internal::zero_jvp) continue;
    EXPECT_TRUE(covered.contains(primitive->name)) << primitive->name;
  }
}

TEST(Primitives, AreRightToSecondOrderInAllPairings) {
  for (const Function& f : programs()) {
    // The square gives a linear op a second derivative that passes through its transpose.
    const auto g = [&](const Tensors& x) { return Tensors{f(x[0]), square(f(x[0]))}; };
    EXPECT_TRUE(derivatives_agree(g, {point()})) << make_fx(f)(point()).graph();
  }
}

TEST(Primitives, AConversionConvertsItsDerivatives) {
  const Function f = [](X x) {
    return pow(x.to(DType::kFloat32), 3).to(DType::kFloat64) + x.to(DType::kInt64);
  };
  for (const Function& first : {Function(jacfwd(f)), Function(jacrev(f))}) {
    EXPECT_TRUE(close(first(f64(2.5)), f64(18.75)));
    EXPECT_TRUE(close(jacfwd(first)(f64(2.5)), f64(15.0)));
    EXPECT_TRUE(close(jacrev(first)(f64(2.5)), f64(15.0)));
  }
}

}  // namespace
}  // namespace lamina::test
