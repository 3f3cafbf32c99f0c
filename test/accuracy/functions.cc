#include "test/accuracy/functions.h"

#include "lamina/lamina.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using R = const Precise&;
using P = const Point&;
using enum Judged::Domain;
using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);

Precise power_of(R x, R y) { return Precise::of(mpfr_pow, x, y); }
Precise logistic(R x) { return 1 / (1 + exp_of(-x)); }
// log(1 + exp(x)), which MPFR's range of exponents would not hold for every x.
Precise soft_plus(R x) { return (x > 0 ? x : 0) + Precise::of(mpfr_log1p, exp_of(-size_of(x))); }

Precise total(
    P x, const std::function<Precise(R)>& term = [](R each) { return each; }) {
  Precise sum = 0;
  for (R each : x) sum = sum + term(each);
  return sum;
}
Precise average(P x) { return total(x) / static_cast<double>(x.size()); }
Precise squared_deviations(P x) {
  const Precise centre = average(x);
  return total(x, [&](R each) { return (each - centre) * (each - centre); });
}
Precise largest(P x) { return *std::max_element(x.begin(), x.end()); }
// logsumexp(x) - x[i]
Precise surprise(P x, size_t i) {
  const Precise top = largest(x);
  return log_of(total(x, [&](R each) { return exp_of(each - top); })) + (top - x[i]);
}
Precise standardised(P x) {
  return (x[0] - average(x)) / root_of(squared_deviations(x) / 4 + 1e-5);
}

Judged unary(const char* name, Judged::Domain domain, Tensor (*f)(X), Precise (*exact)(R)) {
  return {name, 1, domain, [=](X x) { return f(x[0]); }, [=](P x) { return exact(x[0]); }};
}
Judged unary(const char* name, Judged::Domain domain, Tensor (*f)(X), Unary exact) {
  return {name, 1, domain, [=](X x) { return f(x[0]); },
          [=](P x) { return Precise::of(exact, x[0]); }};
}
Judged binary(const char* name, Judged::Domain domain, Tensor (*f)(X, X), Precise (*exact)(R, R)) {
  return {name, 2, domain, [=](X x) { return f(x[0], x[1]); },
          [=](P x) { return exact(x[0], x[1]); }};
}
Judged of_row(const char* name, Judged::Domain domain, Tensor (*f)(X), Precise (*exact)(P)) {
  return {name, 4, domain, f, exact};
}

// clang-format off
std::vector<Judged> elementwise_functions() {
  return {
      unary("exp", kReal, exp, mpfr_exp),
      unary("exp2", kReal, exp2, mpfr_exp2),
      unary("expm1", kReal, expm1, mpfr_expm1),
      unary("log", kPositive, log, mpfr_log),
      unary("log2", kPositive, log2, mpfr_log2),
      unary("log10", kPositive, log10, mpfr_log10),
      unary("log1p", kAboveMinusOne, log1p, mpfr_log1p),
      unary("sqrt", kPositive, sqrt, mpfr_sqrt),
      unary("cbrt", kReal, cbrt, mpfr_cbrt),
      unary("rsqrt", kPositive, rsqrt, mpfr_rec_sqrt),
      unary("square", kReal, square, mpfr_sqr),
      unary("reciprocal", kReal, reciprocal, [](R x) { return 1 / x; }),
      unary("cube", kReal, [](X x) { return pow(x, 3); }, [](R x) { return x * x * x; }),
      unary("pow_0.25", kPositive, [](X x) { return pow(x, 0.25); }, [](R x) { return root_of(root_of(x)); }),
      unary("pow_-6", kReal, [](X x) { return pow(x, -6); }, [](R x) { return power_of(x, -6); }),
      unary("abs", kReal, abs, size_of),
      unary("sin", kReal, sin, mpfr_sin),
      unary("cos", kReal, cos, mpfr_cos),
      unary("tan", kReal, tan, mpfr_tan),
      unary("asin", kUnit, asin, mpfr_asin),
      unary("acos", kUnit, acos, mpfr_acos),
      unary("atan", kReal, atan, mpfr_atan),
      unary("sinh", kReal, sinh, mpfr_sinh),
      unary("cosh", kReal, cosh, mpfr_cosh),
      unary("tanh", kReal, tanh, mpfr_tanh),
      unary("asinh", kReal, asinh, mpfr_asinh),
      unary("acosh", kAboveOne, acosh, mpfr_acosh),
      unary("atanh", kUnit, atanh, mpfr_atanh),
      unary("sigmoid", kReal, sigmoid, logistic),
      unary("erf", kReal, erf, mpfr_erf),
      unary("erfc", kReal, erfc, mpfr_erfc),
      unary("lgamma", kModerate, lgamma, [](R x) { return log_of(size_of(Precise::of(mpfr_gamma, x))); }),
      unary("digamma", kModerate, digamma, mpfr_digamma),
      binary("mul", kReal, [](X a, X b) { return a * b; }, [](R a, R b) { return a * b; }),
      binary("div", kReal, [](X a, X b) { return a / b; }, [](R a, R b) { return a / b; }),
      binary("pow", kPositive, [](X a, X b) { return pow(a, b); }, power_of),
      binary("atan2", kReal, [](X a, X b) { return atan2(a, b); }, [](R a, R b) { return Precise::of(mpfr_atan2, a, b); }),
      binary("hypot", kReal, [](X a, X b) { return hypot(a, b); }, [](R a, R b) { return root_of(a * a + b * b); }),
      binary("logaddexp", kLogits, [](X a, X b) { return logaddexp(a, b); }, [](R a, R b) { return a > b ? a + soft_plus(b - a) : b + soft_plus(a - b); }),
      binary("xlogy", kPositive, [](X a, X b) { return xlogy(a, b); }, [](R a, R b) { return a * log_of(b); }),
      binary("lerp", kReal, [](X a, X b) { return lerp(a, b, 0.25); }, [](R a, R b) { return a + (b - a) / 4; }),
  };
}

Precise tanh_gelu(R x) {
  const Precise pi = Precise::of(mpfr_acos, Precise(-1));
  return x * logistic(2 * root_of(2 / pi) * (x + x * x * x * 44715 / 1000000));
}

Tensor label(X like, double value) { return full({}, value, like.options()); }

std::vector<Judged> network_functions() {
  return {
      unary("silu", kReal, silu, [](R x) { return x * logistic(x); }),
      unary("gelu", kReal, gelu, [](R x) { return x * Precise::of(mpfr_erfc, -x / root_of(2)) / 2; }),
      unary("gelu_tanh", kReal, [](X x) { return gelu(x, "tanh"); }, tanh_gelu),
      unary("elu", kReal, elu, [](R x) { return x > 0 ? x : Precise::of(mpfr_expm1, x); }),
      unary("leaky_relu", kReal, leaky_relu, [](R x) { return x > 0 ? x : x / 100; }),
      unary("softplus", kReal, [](X x) { return softplus(x, 1, 1e300); }, soft_plus),
      unary("bce_0", kReal, [](X x) { return binary_cross_entropy_with_logits(x, label(x, 0)); }, soft_plus),
      unary("bce_1", kReal, [](X x) { return binary_cross_entropy_with_logits(x, label(x, 1)); }, [](R x) { return soft_plus(-x); }),
      binary("mse_loss", kRow, [](X a, X b) { return mse_loss(a, b); }, [](R a, R b) { return (a - b) * (a - b); }),
      binary("huber_loss", kRow, [](X a, X b) { return huber_loss(a, b); }, [](R a, R b) { return size_of(a - b) < 1 ? (a - b) * (a - b) / 2 : size_of(a - b) - 0.5; }),
      of_row("cross_entropy", kLogits, [](X x) { return cross_entropy(x, tensor(0)); }, [](P x) { return surprise(x, 0); }),
      of_row("layer_norm", kRow, [](X x) { return layer_norm(x, {4})[0]; }, standardised),
      of_row("group_norm", kRow, [](X x) { return group_norm(x.view({1, 4}), 1)[0][0]; }, standardised),
      of_row("batch_norm", kRow, [](X x) { return batch_norm(x.view({4, 1}), {}, {}, {}, {}, {.training = true})[0][0]; }, standardised),
      of_row("rms_norm", kRow, [](X x) { return rms_norm(x, {4}, {}, 1e-5)[0]; }, [](P x) { return x[0] / root_of(total(x, [](R a) { return a * a; }) / 4 + 1e-5); }),
  };
}

std::vector<Judged> reductions() {
  return {
      of_row("sum", kRow, sum, [](P x) { return total(x); }),
      of_row("mean", kRow, mean, average),
      of_row("prod", kRow, prod, [](P x) { return x[0] * x[1] * x[2] * x[3]; }),
      of_row("var", kRow, [](X x) { return var(x); }, [](P x) { return squared_deviations(x) / 3; }),
      of_row("stddev", kRow, [](X x) { return stddev(x); }, [](P x) { return root_of(squared_deviations(x) / 3); }),
      of_row("norm_2", kRow, [](X x) { return vector_norm(x); }, [](P x) { return root_of(total(x, [](R a) { return a * a; })); }),
      of_row("norm_3", kRow, [](X x) { return vector_norm(x, 3); }, [](P x) { return Precise::of(mpfr_cbrt, total(x, [](R a) { return size_of(a * a * a); })); }),
      of_row("logsumexp", kLogits, logsumexp, [](P x) { return surprise(x, std::max_element(x.begin(), x.end()) - x.begin()) + largest(x); }),
      of_row("softmax", kLogits, [](X x) { return softmax(x, 0)[0]; }, [](P x) { return exp_of(-surprise(x, 0)); }),
      of_row("log_softmax", kLogits, [](X x) { return log_softmax(x, 0)[0]; }, [](P x) { return -surprise(x, 0); }),
  };
}
// clang-format on

}  // namespace

const std::vector<Judged>& judged_functions() {
  static const std::vector<Judged> all = [] {
    std::vector<Judged> joined;
    for (const auto& part :
         {elementwise_functions(), network_functions(), reductions(), special_functions()}) {
      joined.insert(joined.end(), part.begin(), part.end());
    }
    return joined;
  }();
  return all;
}

}  // namespace lamina::test
