#include "lamina/fake/symbolic/range.h"

#include <algorithm>

namespace lamina::internal {
namespace {

constexpr Wide kUnbounded = Interval::kUnbounded;

bool is_unbounded(Wide end) { return end >= kUnbounded || end <= -kUnbounded; }

// Clamps bounds whose magnitude is too large, always in the direction that widens the interval.
Interval between(Wide low, Wide high) {
  return {std::clamp(low, -kUnbounded, kUnbounded - 1),
          std::clamp(high, 1 - kUnbounded, kUnbounded)};
}

Wide product_of_ends(Wide a, Wide b) {
  if (a == 0 || b == 0) return 0;
  Wide product = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product))
    return product;
  return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
}

// For a positive `b`.
Wide quotient_of_ends(Wide a, Wide b) { return is_unbounded(a) ? a : floor_quotient(a, b); }

// For a function that is monotonic in each operand.
Interval corners(Wide (*f)(Wide, Wide), const Interval& a, const Interval& b) {
  const auto [low, high] =
      std::minmax({f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)});
  return between(low, high);
}

Interval negated(const Interval& a) { return {-a.high, -a.low}; }

// Joins what `rule` gives for the positive divisors and for the negative ones.
template <class Rule>
Interval by_sign(const Interval& a, const Interval& b, Rule rule, bool odd) {
  Interval result = {kUnbounded, -kUnbounded};
  const auto join = [&](const Interval& part) {
    result = {std::min(result.low, part.low), std::max(result.high, part.high)};
  };
  if (b.high > 0) join(rule(a, {std::max<Wide>(b.low, 1), b.high}));
  if (b.low < 0) {
    const Interval mirrored = rule(negated(a), {std::max<Wide>(-b.high, 1), -b.low});
    join(odd ? negated(mirrored) : mirrored);
  }
  return result.low <= result.high ? result : Interval();
}

Interval quotient_by_positive(const Interval& a, const Interval& b) {
  return corners(quotient_of_ends, a, b);
}

Interval modulo_by_positive(const Interval& a, const Interval& b) {
  const Wide most = is_unbounded(b.high) ? b.high : b.high - 1;
  return {0, a.low >= 0 ? std::min(a.high, most) : most};
}

}  // namespace

Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

Interval Interval::point(Wide value) { return between(value, value); }

bool Interval::holds(Wide value) const {
  return (low == -kUnbounded || low <= value) && (high == kUnbounded || value <= high);
}

Interval intersection(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high)};
}

Interval range_of(SymOp op, const Interval& a, const Interval& b) {
  switch (op) {
    case SymOp::kAdd:
      return between(is_unbounded(a.low) || is_unbounded(b.low) ? -kUnbounded : a.low + b.low,
                     is_unbounded(a.high) || is_unbounded(b.high) ? kUnbounded : a.high + b.high);
    case SymOp::kMul:
      return corners(product_of_ends, a, b);
    case SymOp::kFloorDiv:
      return by_sign(a, b, quotient_by_positive, /*odd=*/false);
    case SymOp::kMod:
      return by_sign(a, b, modulo_by_positive, /*odd=*/true);
    case SymOp::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case SymOp::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case SymOp::kSub:
    case SymOp::kQuotient:
    case SymOp::kRemainder:
      break;
  }
  return {};
}

}  // namespace lamina::internal
