// Solvers that every transform passes through. Bazel: @lamina//solvers.
//
//   Tensor root = find_root([&](const Tensor& x) { return x * x - a; }, ones_like(a)).value;
//
// The unknowns are a tree of float32, float64 or complex tensors of one precision. A solver traces
// its function once, as `while_loop` does, and derivatives reach whatever that function captures.
#pragma once

#include "lamina/lamina.h"
#include "lamina/solvers/krylov.h"
#include "lamina/solvers/nonlinear.h"
#include "lamina/solvers/ode.h"
#include "lamina/solvers/sparse_matrix.h"
