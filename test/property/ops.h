// The statements that random programs are made of. Each takes and gives float64, and is smooth
// almost everywhere, so that finite differences can judge it.
#pragma once

#include <string>
#include <vector>

#include "lamina/test/property/samples.h"

namespace lamina::property {

enum class Effect {
  kPure,
  kView,
  // A view if the strides allow it.
  kViewOrCopy,
  // Writes into its first operand, and returns it.
  kWrite,
};

// How the shapes of the other operands must relate to that of the first.
enum class Fit { kBroadcast, kInto, kSame, kSameLastSize };

struct Op {
  // C++ in the tensors a, b and c, the integers i, j, k and l, all integers as `list`, and the
  // number n.
  std::string text;
  Tensor (*run)(const Tensor& a, const Tensor& b, const Tensor& c, const Dims& list, double n);
  Effect effect = Effect::kPure;
  // Draws the integers for a first operand of this shape.
  Dims (*draw)(Random&, const Shape&) = nullptr;
  int least_rank = 0;
  Fit fit = Fit::kBroadcast;
};

const std::vector<Op>& all_ops();

// x xᵀ + I, which is positive definite.
Tensor gram(const Tensor& x);

}  // namespace lamina::property
