// Stages: the stretches of a flow between the points where values must be in memory, such as matrix
// products. Only terms of one stage are fused.
#pragma once

#include "lamina/compiler/fusion/geometry.h"

namespace lamina::internal::fusion {

// Whether it draws, reads a size or runs code of the user's. Such terms keep their order.
bool is_ordered(const Term& term);

// A flow, with more to say of each term.
struct Staged {
  // Puts each term in the earliest stage that it can have.
  Staged(Flow flow, Geometries geometries);

  // Computes a large value again in a later stage that needs it, where that moves fewer bytes than
  // keeping it. The copy has the same bits.
  void recompute_cheap_values();

  // Lets each sum take in a product that only it uses. It comes first, so that copies agree.
  void contract_products();

  Flow flow;
  Geometries geometries;
  std::vector<int> stages;

 private:
  void remove_dead_terms();
};

}  // namespace lamina::internal::fusion
