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
  TensorList run(Tensors operands) const final { return consume(list_of(operands)); }
  std::shared_ptr<const Opaque> with_bodies(std::vector<Graph>&& bodies) const final {
    return with_step(std::move(bodies[0]), carried_);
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

  // Runs one step. It takes over the carry among `sources`, and puts the next carry there. Returns
  // all the step's results, of which the carry's are left undefined.
  TensorList advance(TensorList& sources) const;

  SubgraphPtr step_;
  size_t carried_;
};

// Reverse mode of one step of a loop. `totals` holds the cotangents of the moving part of the
// carry, and then the sums so far of the moving captures' cotangents. `of_ys` has one entry for
// each of the step's further results. Returns the new totals, and then the cotangents of the moving
// entries.
TensorList pull_step(ListFunction step, Tensors sources, size_t carried, size_t inputs,
                     const Flags& moving, Tensors totals, Tensors of_ys);

// The totals that the backward pass of a loop starts from.
TensorList first_totals(const Point& at, size_t carried, size_t inputs, const Flags& moving,
                        Tensors cotangents);

// The cotangent of each operand, given the last totals and then the entries' cotangents.
TensorList operand_cotangents(Tensors results, size_t carried, size_t inputs, const Flags& moving);

// How many bytes the tensors take in the call that was traced.
double hinted_bytes(Tensors tensors);

}  // namespace lamina::internal
