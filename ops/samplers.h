// Draws from distributions whose parameters are tensors: one for each element, unless an op says
// otherwise. They follow the rules of ops/random.h, and a parameter outside its range is an error.
//
// Draws from the continuous distributions have reparameterised derivatives. The derivative of a
// draw by a parameter is that of its quantile, so its mean is the derivative of the mean.
#pragma once

#include "lamina/ops/random.h"

namespace lamina {

// The exponential distribution, whose mean is 1 / rate.
Tensor rand_exponential(const Tensor& rate, const Generator& generator = default_generator());
// The gamma distribution of this shape and of rate 1. Divide the result for another rate.
Tensor rand_gamma(const Tensor& concentration, const Generator& generator = default_generator());
// The beta distribution, as the share of the first of two gamma draws. `a` and `b` broadcast.
Tensor rand_beta(const Tensor& a, const Tensor& b,
                 const Generator& generator = default_generator());

// The Poisson distribution, in the dtype of `rate`.
Tensor poisson(const Tensor& rate, const Generator& generator = default_generator());

// An int64 position in the last dim, which is dropped, with the probabilities softmax(logits, -1).
Tensor rand_categorical(const Tensor& logits, const Generator& generator = default_generator());
// int64 [..., count]: positions in the last dim, with probabilities in proportion to `weights`.
// Without `replacement`, they are distinct.
Tensor multinomial(const Tensor& weights, SymInt count, bool replacement = false,
                   const Generator& generator = default_generator());

}  // namespace lamina
