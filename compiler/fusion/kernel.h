// A fused kernel: its code, and what its caller has to do around it.
#pragma once

#include <string>

#include "lamina/compiler/ir/lower.h"
#include "lamina/core/tensor.h"

namespace lamina::internal::fusion {

// An output that the kernel adds to. The caller gives it zeros, and gathers the sums afterwards.
struct Accumulator {
  int buffer;
  SymInt elements;
  DType dtype;
  // The sums are float64, and the output is float32.
  bool wide;
  // Different pieces add to the same elements, so each needs sums of its own.
  bool shared;
};

struct FusedKernel {
  // The ops in it.
  std::string name;
  ir::Nest nest;
  // For the arguments of that role.
  std::vector<Tensor> constants;
  std::vector<Accumulator> accumulators;
  // The sizes of the dims that it looks up. If one is zero, the kernel must not run.
  Shape table_sizes;

  ir::Lowered fast;
  // If the fast form can return kInexact.
  std::optional<ir::Lowered> exact;
};

}  // namespace lamina::internal::fusion
