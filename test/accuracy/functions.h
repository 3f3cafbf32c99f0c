// The functions that the oracle judges: each as Lamina computes it, and by its definition.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lamina/core/tensor.h"
#include "test/accuracy/precise.h"

namespace lamina::test {

using Point = std::vector<Precise>;

// A real function of a few numbers. For an op with several results, it is the first of those.
struct Judged {
  // Where its arguments are drawn from.
  enum Domain : uint8_t {
    kReal,
    kPositive,
    kUnit,  // (-1, 1)
    kAboveOne,
    kAboveMinusOne,
    kModerate,     // Up to 2^20 in size, since the reference would take too long beyond.
    kProbability,  // (0, 1)
    // The parameters of a distribution, from 2^-24 to 2^14, and a point, which is often in its
    // bulk.
    kGamma,
    kBeta,
    kRow,     // Values that belong together: one offset, and one scale of spread.
    kLogits,  // A row whose spread also reaches through the tails of exp.
  };

  std::string name;
  int arity;
  Domain domain;
  // It takes a vector, and gives a 0-dim tensor.
  std::function<Tensor(const Tensor&)> lamina;
  std::function<Precise(const Point&)> exact;
};

const std::vector<Judged>& judged_functions();

// Those among them that are in ops/special.h.
std::vector<Judged> special_functions();

}  // namespace lamina::test
