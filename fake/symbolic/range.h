// Range analysis. Each rule gives a range that holds every result for operands in the given ones.
#pragma once

#include "lamina/core/types/sym_int.h"

namespace lamina::internal {

// Wide enough that rearranging an expression whose value is a SymInt rarely overflows.
__extension__ using Wide = __int128;

// Rounds down. `b` is not zero.
Wide floor_quotient(Wide a, Wide b);

// The integers from `low` to `high`. A bound of kUnbounded, or its negative, stands for infinity.
struct Interval {
  static constexpr Wide kUnbounded = Wide{1} << 120;

  static Interval point(Wide value);

  bool holds(Wide value) const;
  bool is_point() const { return low == high; }

  Wide low = -kUnbounded;
  Wide high = kUnbounded;
};

Interval intersection(const Interval& a, const Interval& b);

// `op` is kAdd, kMul, kFloorDiv, kMod, kMin or kMax. A divisor is taken not to be zero.
Interval range_of(SymOp op, const Interval& a, const Interval& b);

}  // namespace lamina::internal
