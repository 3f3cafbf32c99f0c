// A fused kernel: its code, and what its caller has to do around it.
#pragma once

#include <memory>
#include <string>

#include "lamina/compiler/ir/lower.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/core/base/object_mutex.h"
#include "lamina/core/tensor.h"

namespace lamina::internal::fusion {

// An output that the kernel adds to. The caller gives it zeros, and gathers the sums afterwards.
struct Accumulator {
  int buffer;
  SymInt elements;
  DType dtype;
  // The sums are float64, and the output is a shorter float.
  bool wide;
  // Different pieces add to the same elements, so each needs sums of its own.
  bool shared;
};

// A nest once it is lowered.
class KernelCode {
 public:
  // It may add arguments to the nest.
  KernelCode(ir::Nest& nest, ir::Target target);

  bool has_exact_form() const { return (fast.statuses & ir::kInexact) != 0; }
  const ir::Lowered& exact() const;

  ir::Lowered fast;

 private:
  const ir::Target target_;
  // What the exact form is lowered from, if that can wait until it is needed.
  mutable std::optional<ir::Nest> waiting_;
  mutable Once lowered_;
  mutable ir::Lowered exact_;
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
  // Whether its points have to run in order, on one thread.
  bool is_serial = false;
  // It is null until the kernel is lowered. Kernels that are alike share it.
  std::shared_ptr<const KernelCode> code;
};

// Lowers kernels, each kind once.
class KernelCodes {
 public:
  explicit KernelCodes(ir::Target target) : target_(target) {}

  // Sets the kernel's code, and may add arguments to its nest.
  void lower(FusedKernel& kernel);

 private:
  struct Known {
    std::shared_ptr<const KernelCode> code;
    std::vector<ir::Argument> added_arguments;
  };

  const ir::Target target_;
  HashMap<std::vector<int64_t>, Known> known_;
  // For each body with one loop: how many lengths it has been lowered for.
  HashMap<std::vector<int64_t>, int> lengths_;
};

}  // namespace lamina::internal::fusion
