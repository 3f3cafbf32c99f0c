// What scan and while_loop share: a step whose first inputs and results are a carry.
#pragma once

#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal {

// Its operands are the inputs of the step, and then its captures.
class Loop : public Opaque {
 public:
  Flags reached(const Flags& moving, Tensors /*outputs*/) const final {
    return settle(&Subgraph::reached, moving).results;
  }

 protected:
  Loop(const Primitive& primitive, SubgraphPtr step, size_t carried)
      : Opaque(primitive), step_(std::move(step)), carried_(carried) {}

  // Flags that have been propagated through the carry to a fixed point.
  struct Settled {
    Flags sources;
    Flags results;
  };
  Settled settle(Flags (Subgraph::*spread)(absl::Span<const bool>) const, Flags sources) const;

  // The carry among `operands`, expanded to the batch wherever some step makes it batched.
  TensorList batched_carry(Tensors operands, const Flags& batched, const Settled& settled,
                           const Batch& batch) const;

  SubgraphPtr step_;
  size_t carried_;
};

}  // namespace lamina::internal
