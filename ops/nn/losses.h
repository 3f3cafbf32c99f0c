// Losses. A `reduction` is "mean", "sum" or "none". An undefined tensor, `{}`, stands for an absent
// one.
#pragma once

#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// The options of `cross_entropy`.
struct CrossEntropyOptions {
  // One per class. With class indices, "mean" divides by the total weight of the targets.
  Tensor weight;
  // Targets of this class count for nothing.
  int64_t ignore_index = -100;
  std::string_view reduction = "mean";
  // The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

// For logits [C], [N, C] or [N, C, ...]. `target` holds class indices and lacks the dim C, or holds
// probabilities and has the shape of the logits.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options = {});

// As in CrossEntropyOptions.
struct NllLossOptions {
  Tensor weight;
  int64_t ignore_index = -100;
  std::string_view reduction = "mean";
};

// Minus the log-probability of each target's class. The shapes are those of cross_entropy.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllLossOptions& options = {});

// The options of `binary_cross_entropy_with_logits`.
struct BinaryCrossEntropyOptions {
  // The weight of each element's loss. It broadcasts to the logits, as does `pos_weight`.
  Tensor weight;
  std::string_view reduction = "mean";
  // The weight of the term for the positive class.
  Tensor pos_weight;
};

// The cross entropy between sigmoid(logits) and the probabilities `target`, of the same shape.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

// The square and the magnitude of x - target, which broadcast. `weight` has the shape of `x`, and
// "mean" divides by its sum.
Tensor mse_loss(const Tensor& x, const Tensor& target, std::string_view reduction = "mean",
                const Tensor& weight = {});
Tensor l1_loss(const Tensor& x, const Tensor& target, std::string_view reduction = "mean",
               const Tensor& weight = {});

// Half the square of x - target within `delta` of zero, and linear beyond. As in PyTorch, "mean"
// divides by the number of elements even with a `weight`.
Tensor huber_loss(const Tensor& x, const Tensor& target, std::string_view reduction = "mean",
                  double delta = 1, const Tensor& weight = {});

// The Kullback-Leibler divergence target * (log(target) - log_probabilities), where the two
// broadcast. With `log_target`, `target` holds logarithms too. A further reduction, "batchmean",
// divides the sum by the size of the first dim.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
              std::string_view reduction = "mean", bool log_target = false);

}  // namespace lamina
