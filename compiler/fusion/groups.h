// Fusion: dividing the terms into groups, each of which is one step of a plan.
//
// A term joins the groups of its operands where it has their loops, and can take each of their
// values from a register: that is, at the same point of the loops.
#pragma once

#include "lamina/compiler/fusion/stages.h"
#include "lamina/compiler/fusion/views.h"

namespace lamina::internal::fusion {

struct Group {
  // In order. A term with no geometry is alone.
  std::vector<int> terms;
  Shape extents;
  // The first loop of the rows that it reduces, if it does.
  int row_axis = kNone;
};

struct Grouping {
  // In an order that they can run in.
  std::vector<Group> groups;
  // By term.
  std::vector<int> group_of;
  // By datum: its place among the unrolled elements of its base.
  Layouts in_registers;
};

// A group grows no further once its terms' costs pass `dearest`.
Grouping group_terms(const Staged& staged, int64_t dearest);

// That of a term's output. Its unrolled dims are packed, and loop i has the stride kLoopStride + i.
Layout register_layout(const Geometry& geometry);
inline constexpr int64_t kLoopStride = 1 << 20;

}  // namespace lamina::internal::fusion
