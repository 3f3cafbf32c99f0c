// Peeling the boundary off a nest that tests boxes.
//
// A box that holds most of the points, such as that of a padded grid's own elements, is taken to
// hold the whole interior. Any other, such as a margin, holds none of it.
#pragma once

#include "absl/types/span.h"
#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::ir {

bool holds_interior(const Nest& nest, const Box& box);

// Whether enough vectors of this many lanes lie in the interior to repay a second version of the
// body.
bool pays_to_peel(const Nest& nest, absl::Span<const Box* const> boxes, int lanes);

// Whether the counters of all the axes but the last lie in the box.
Ref row_is_inside(Nest& nest, Builder& builder, const Box& box, absl::Span<const Ref> counters);

// The range of the last axis that is interior, at those counters.
struct Interior {
  Ref first;
  Ref last;
};
Interior interior_of_row(Nest& nest, Builder& builder, absl::Span<const Box* const> boxes,
                         absl::Span<const Ref> counters);

}  // namespace lamina::internal::ir
