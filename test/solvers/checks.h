// What every solver must pass.
#pragma once

#include <cmath>
#include <complex>

#include "lamina/solvers/solvers.h"
#include "test/support/support.h"

namespace lamina::test {

using X = const Tensor&;

// `solved` equals `exact` at `x`, with its first and second derivatives in all pairings of modes:
// eagerly, under vmap, traced in each mode, and compiled as one graph.
void expect_closed_form(const Function& solved, const Function& exact, X x,
                        double tolerance = 1e-8);

inline int64_t number_of(X x) { return x.item<int64_t>(); }

}  // namespace lamina::test
