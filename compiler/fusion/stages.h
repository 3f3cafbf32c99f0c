// Stages: the stretches of a flow between the points where values must be in memory, such as matrix
// products. Only terms of one stage are fused.
#pragma once

#include "lamina/compiler/fusion/geometry.h"

namespace lamina::internal::fusion {

// Whether it draws, reads a size or runs code of the user's. Such terms keep their order.
bool is_ordered(const Term& term);

// How many of its first operands it would like to change in place. Whatever else reads one of
// those, and comes earlier, has to run before it.
size_t changed_operands(const Term& term);

// A flow, with more to say of each term.
struct Staged {
  // Puts each term in the earliest stage that it can have.
  Staged(Flow flow, Geometries geometries);

  // Computes a large value again in a later stage that needs it, where that moves fewer bytes than
  // keeping it. The copy has the same bits.
  void recompute_cheap_values();

  // Lets each sum take in a product that only it uses. It comes first, so that copies agree.
  void contract_products();

  // As inline_shifted_values does.
  void inline_shifted();

  // Whether some operand of the term is computed where the term reads it.
  bool has_inlined_operands(const Term& term) const;

  Flow flow;
  Geometries geometries;
  std::vector<int> stages;

 private:
  void assign_stages();
  void remove_dead_terms();
};

}  // namespace lamina::internal::fusion
