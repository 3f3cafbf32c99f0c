#include "lamina/ops/nn/losses.h"

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// The mean divides by the sum of `shares` if they are given, and otherwise by the count.
Tensor reduced(const char* op, std::string_view reduction, const Tensor& losses, DType dtype,
               const Tensor& shares = {}) {
  if (reduction == "none") return losses.to(dtype);
  if (reduction == "sum") return sum(losses).to(dtype);
  if (reduction != "mean") {
    fail(op, R"(: the reduction must be "mean", "sum" or "none", and is ")", reduction, "\"");
  }
  return (shares.defined() ? sum(losses) / sum(shares) : mean(losses)).to(dtype);
}

// A weight of zero leaves out even an infinite loss.
Tensor weighted(const Tensor& x, const Tensor& weight) {
  if (!weight.defined()) return x;
  broadcast_shape("mul", {x, weight});
  return scale(x, weight.to(x.dtype()));
}

// ---- Classification.

// The layout of scores [C] or [N, C, ...], and the weights of their classes.
struct Classes {
  Classes(const char* op, const Tensor& scores, const Tensor& given) {
    check_floating(op, scores);
    check_rank_at_least(op, scores, 1);
    dim = scores.dim() == 1 ? 0 : 1;
    count = scores.size(dim);
    if (!given.defined()) return;
    check_same_dtype(op, scores, given);
    check_same_device(op, scores, given);
    if (given.shape() != Shape{count}) {
      fail(op, ": ", scores.type(), " has ", count, " classes, which the weight ", given.type(),
           " does not match");
    }
    weight = along(widened(given), dim, scores.dim());
  }

  int64_t dim;
  SymInt count;
  Tensor weight;
};

// The loss for targets that are class indices. `scores` is what the user passed.
Tensor class_loss(const char* op, const Tensor& scores, const Tensor& log_probabilities,
                  const Tensor& target, const Classes& classes,
                  const CrossEntropyOptions& options) {
  const Shape shape = without_dim(scores.shape(), classes.dim);
  if (target.shape() != shape && !(shape.empty() && target.shape() == Shape{1})) {
    fail(op, ": for the input ", scores.type(), ", class indices must have the shape ", shape,
         ", and the target is ", target.type());
  }
  if (!is_integral(target.dtype())) {
    fail(op, ": class indices must be integers, and the target is ", target.type());
  }
  check_same_device(op, scores, target);
  const Tensor given =
      reshaped(target.to(DType::kInt64), with_size(scores.shape(), classes.dim, 1));
  const Tensor counted = given != options.ignore_index;
  const Tensor index =
      checked_index(op, where(counted, given, 0), classes.dim, classes.count, Negative::kRefuse);
  const Tensor weights =
      classes.weight.defined() ? gather_along(classes.weight, classes.dim, index) : Tensor();
  Tensor gains = weighted(gather_along(log_probabilities, classes.dim, index), weights);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    gains = scale(gains, 1 - smoothing) +
            mean(weighted(log_probabilities, classes.weight), classes.dim, true) * smoothing;
  }
  return reduced(op, options.reduction, reshaped(where(counted, -gains, 0), shape), scores.dtype(),
                 weights.defined() ? where(counted, weights, 0) : counted);
}

// ---- Regression.

// `penalty` maps each x - target to its loss.
template <class Penalty>
Tensor regression_loss(const char* op, const Tensor& x, const Tensor& target,
                       std::string_view reduction, const Tensor& weight, bool weighted_mean,
                       Penalty penalty) {
  const DType dtype = result_type(x, target);
  if (!is_floating_point(dtype)) {
    fail(op, ": needs floating point, and got ", x.type(), " and ", target.type());
  }
  if (weight.defined() && weight.shape() != x.shape()) {
    fail(op, ": the weight ", weight.type(), " must have the shape of the input ", x.type());
  }
  const Promoted pair(op, x, target, compute_dtype(dtype));
  const Tensor losses = weighted(penalty(sub(pair.a, pair.b)), weight);
  return reduced(op, reduction, losses, dtype,
                 weighted_mean && weight.defined() ? weight.to(pair.dtype) : Tensor());
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  const char* op = "cross_entropy";
  const Classes classes(op, logits, options.weight);
  const double smoothing = options.label_smoothing;
  require_share(op, "label_smoothing", smoothing);
  const Tensor log_probabilities = log_softmax(widened(logits), classes.dim);
  if (!target.is_floating_point()) {
    return class_loss(op, logits, log_probabilities, target, classes, options);
  }
  if (target.shape() != logits.shape()) {
    fail(op, ": the target ", target.type(), " holds probabilities, so it must have the shape of ",
         logits.type(), ". Class indices are integers.");
  }
  if (options.ignore_index >= 0) fail(op, ": ignore_index needs a target of class indices");
  check_same_device(op, logits, target);
  const DType dtype = promote_types(logits.dtype(), target.dtype());
  Tensor shares = target.to(compute_dtype(dtype));
  if (smoothing > 0) {
    shares = shares * (1 - smoothing) + full({}, smoothing, shares.options()) / classes.count;
  }
  const Tensor gains =
      sum(weighted(log_probabilities.to(shares.dtype()), weighted(shares, classes.weight)),
          classes.dim);
  return reduced(op, options.reduction, -gains, dtype);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllLossOptions& options) {
  const Classes classes("nll_loss", log_probabilities, options.weight);
  return class_loss("nll_loss", log_probabilities, widened(log_probabilities), target, classes,
                    {.ignore_index = options.ignore_index, .reduction = options.reduction});
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  const char* op = "binary_cross_entropy_with_logits";
  check_floating(op, logits);
  check_floating(op, target);
  if (target.shape() != logits.shape()) {
    fail(op, ": the target ", target.type(), " must have the shape of ", logits.type());
  }
  for (const Tensor* other : {&target, &options.weight, &options.pos_weight}) {
    if (other->defined() && broadcast_shape(op, {logits, *other}) != logits.shape()) {
      fail(op, ": cannot broadcast the weight ", other->type(), " to the shape of ", logits.type());
    }
  }
  const DType dtype = promote_types(logits.dtype(), target.dtype());
  const Tensor x = logits.to(compute_dtype(dtype));
  const Tensor t = target.to(x.dtype());
  // Each class has its own term, so that nothing cancels in the tails.
  const Tensor positive = weighted(logaddexp(-x, 0), weighted(t, options.pos_weight));
  const Tensor negative = weighted(logaddexp(x, 0), 1 - t);
  return reduced(op, options.reduction, weighted(positive + negative, options.weight), dtype);
}

Tensor mse_loss(const Tensor& x, const Tensor& target, std::string_view reduction,
                const Tensor& weight) {
  return regression_loss("mse_loss", x, target, reduction, weight, /*weighted_mean=*/true, square);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, std::string_view reduction,
               const Tensor& weight) {
  return regression_loss("l1_loss", x, target, reduction, weight, /*weighted_mean=*/true,
                         [](const Tensor& error) { return abs(error); });
}

Tensor huber_loss(const Tensor& x, const Tensor& target, std::string_view reduction, double delta,
                  const Tensor& weight) {
  if (!(delta > 0)) fail("huber_loss: delta must be positive, and is ", delta);
  return regression_loss("huber_loss", x, target, reduction, weight, /*weighted_mean=*/false,
                         [&](const Tensor& error) {
                           const Tensor size = abs(error);
                           return where(size < delta, square(error) * 0.5,
                                        (size - delta / 2) * delta);
                         });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, std::string_view reduction,
              bool log_target) {
  const char* op = "kl_div";
  check_floating(op, log_probabilities);
  check_floating(op, target);
  const DType dtype = result_type(log_probabilities, target);
  const Promoted pair(op, log_probabilities, target, compute_dtype(dtype));
  const Tensor& x = pair.a.tensor();
  const Tensor& t = pair.b.tensor();
  const Tensor losses = log_target ? weighted(t - x, exp(t)) : xlogy(t, t) - weighted(x, t);
  if (reduction != "batchmean") return reduced(op, reduction, losses, dtype);
  return (sum(losses) / (x.dim() == 0 ? SymInt(1) : x.size(0))).to(dtype);
}

}  // namespace lamina
