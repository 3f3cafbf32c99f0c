// Each sampler does a fixed amount of work, in float64, so that it is an ordinary composite.
#include "lamina/ops/samplers.h"

#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/special.h"
#include "lamina/ops/special/support.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;
using special::kInfinity;

namespace {

// In (0, 1).
Tensor open_uniform(const Shape& shape, const Tensor& model, const Generator& generator) {
  return maximum(rand(shape, generator, {DType::kFloat64, model.device()}), 0x1p-54);
}

Tensor gumbel_like(const Tensor& x, const Generator& generator) {
  return -log(-log(open_uniform(x.shape(), x, generator)));
}

// `x` in float64. `message` is the error unless each element is positive and finite.
Tensor positive(const char* op, const char* message, const Tensor& x) {
  check_floating(op, x);
  const Tensor wide = x.to(DType::kFloat64);
  return wide + require(message, (wide > 0) & (wide < kInfinity));
}

// The logarithm of a draw, which for a small shape would itself underflow.
Tensor log_gamma_draw(const Tensor& concentration, const Generator& generator) {
  const Tensor a = detach(concentration);
  // Marsaglia and Tsang's method needs a shape of at least 1. It then accepts over 95% of its
  // candidates, so all of these are refused once in 10^13 draws, which give the mode.
  constexpr int kCandidates = 10;
  const Tensor d = where(a < 1, a + 1, a) - 1.0 / 3;
  const Tensor spread = rsqrt(9 * d);
  Tensor log_ratio = zeros_like(a);
  for (int i = 0; i < kCandidates; ++i) {
    const Tensor z = randn_like(a, generator);
    const Tensor level = log(open_uniform(a.shape(), a, generator));
    const Tensor candidate = 3 * log1p(spread * z);
    log_ratio =
        where(level < 0.5 * z * z + d * (candidate - expm1(candidate)), candidate, log_ratio);
  }
  const Tensor lowering = log(open_uniform(a.shape(), a, generator)) / a;
  return special::as_log_gamma_quantile(concentration,
                                        log(d) + log_ratio + where(a < 1, lowering, 0));
}

// Rounding must not give a draw at which the density is zero or infinite.
Tensor above_zero(const Tensor& x, DType dtype) {
  return clamp_min(x, 4 / largest_finite(dtype)).to(dtype);
}

void check_last_dim(const char* op, const Tensor& x) {
  check_floating(op, x);
  if (x.dim() == 0 || x.size(-1) == 0) fail(op, ": ", x.type(), " has no categories");
}

}  // namespace

Tensor rand_exponential(const Tensor& rate, const Generator& generator) {
  const Tensor wide =
      positive("rand_exponential", "rand_exponential: a rate is not positive and finite", rate);
  return above_zero(-log(open_uniform(rate.shape(), rate, generator)) / wide, rate.dtype());
}

Tensor rand_gamma(const Tensor& concentration, const Generator& generator) {
  const Tensor a = positive("rand_gamma", "rand_gamma: a concentration is not positive and finite",
                            concentration);
  return above_zero(exp(log_gamma_draw(a, generator)), concentration.dtype());
}

Tensor rand_beta(const Tensor& a, const Tensor& b, const Generator& generator) {
  const char* op = "rand_beta";
  const char* message = "rand_beta: a parameter is not positive and finite";
  const Shape shape = broadcast_shape(op, {a, b});
  const Tensor first = expanded(positive(op, message, a), shape);
  const Tensor second = expanded(positive(op, message, b), shape);
  const Tensor log_first = log_gamma_draw(first, generator);
  const Tensor share = sigmoid(log_first - log_gamma_draw(second, generator));
  const DType dtype = result_type(a, b);
  return above_zero(clamp_max(share, 1 - epsilon(dtype) / 2), dtype);
}

// It inverts the distribution function, in a window around the Cornish-Fisher estimate.
Tensor poisson(const Tensor& rate, const Generator& generator) {
  check_floating("poisson", rate);
  const Tensor given = detach(rate).to(DType::kFloat64);
  const Tensor mean = given + require("poisson: a rate is negative or not finite",
                                      (given >= 0) & (given < kInfinity));
  constexpr int kWindow = 32;
  const Tensor level = open_uniform(rate.shape(), rate, generator);
  const Tensor z = ndtri(level);
  const Tensor first = maximum(floor(mean + sqrt(mean) * z + (z * z - 1) / 6) - kWindow / 2, 0);
  Tensor probability = exp(special::log_gamma_kernel(first + 1, mean) - log(mean));
  Tensor left = level - where(first > 0, igammac(first, mean), 0);
  Tensor count = first;
  for (int k = 1; k <= kWindow; ++k) {
    left = left - probability;
    count = count + (left > 0);
    probability = probability * mean / (first + k);
  }
  return count.to(rate.dtype());
}

Tensor rand_categorical(const Tensor& logits, const Generator& generator) {
  check_last_dim("rand_categorical", logits);
  const Tensor wide = detach(logits).to(DType::kFloat64);
  const Tensor largest = amax(wide, -1, /*keepdim=*/true);
  const Tensor zero =
      require("rand_categorical: the largest logit of a row is not finite", isfinite(largest));
  return argmax(wide - largest + gumbel_like(wide, generator), -1) + zero;
}

Tensor multinomial(const Tensor& weights, SymInt count, bool replacement,
                   const Generator& generator) {
  check_last_dim("multinomial", weights);
  if (count < 0 || (!replacement && count > weights.size(-1))) {
    fail("multinomial: cannot draw ", count, replacement ? "" : " distinct", " positions from ",
         weights.type());
  }
  const Tensor wide = detach(weights).to(DType::kFloat64);
  const Tensor valid =
      require("multinomial: a weight is negative or not finite", (wide >= 0) & (wide < kInfinity));
  const Tensor zero = valid + require("multinomial: a row has too few positive weights",
                                      sum(wide > 0, -1) >= (replacement ? SymInt(1) : count));
  if (!replacement)
    return std::get<1>(topk(log(wide) + gumbel_like(wide, generator), count)) + zero;
  const Tensor ends = cumsum(wide / amax(wide, -1, /*keepdim=*/true), -1);
  const Tensor levels =
      open_uniform(with_size(wide.shape(), wide.dim() - 1, count), wide, generator);
  return searchsorted(ends, levels * ends.slice(-1, -1)) + zero;
}

}  // namespace lamina
