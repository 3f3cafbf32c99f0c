// The terms that have one rule: their value at given indices. They are the element-wise ops, the
// factories, and the ops that move elements, for which the rule is a map of indices with a mask.
#pragma once

#include "lamina/compiler/fusion/places.h"

namespace lamina::internal::fusion {

// Whether the term has such a rule, for the indices that its geometry gives it.
bool has_rule(const Term& term, const Geometry& geometry);
// Whether it has one for any indices.
bool can_inline(const Flow& flow, const Term& term);

ir::Ref value_at(Places& places, const Term& term, const Indices& at, const Mask& mask = {});

}  // namespace lamina::internal::fusion
