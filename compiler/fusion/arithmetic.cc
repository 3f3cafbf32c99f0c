#include "lamina/compiler/fusion/arithmetic.h"

#include <cmath>

#include "lamina/compiler/ir/halves.h"
#include "lamina/compiler/ir/nest.h"
#include "lamina/ops/formulas.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

using formulas::kDivision;
using ir::Kind;
using ir::Library;
using ir::Op;
using ir::Ref;

Ref elementary_call(Library function, Ref a, Ref b = {}) {
  return a.builder->add(Op::kElementary, a.type(), a, b, {}, static_cast<int64_t>(function));
}

// The basic operations that formulas are made of.
struct Operations {
  static Ref like(Ref model, int number) { return model.like(number); }
  static Ref equal(Ref a, Ref b) { return ir::equal(a, b); }
  static Ref unequal(Ref a, Ref b) { return ir::unequal(a, b); }
  static Ref select(Ref condition, Ref a, Ref b) { return ir::select(condition, a, b); }
  static Ref abs(Ref x) { return ir::abs(x); }
  static Ref sqrt(Ref x) { return ir::apply(Op::kSqrt, x); }
  static Ref floor(Ref x) { return ir::apply(Op::kFloor, x); }
  static Ref ceil(Ref x) { return ir::apply(Op::kCeil, x); }
  static Ref round(Ref x) { return ir::apply(Op::kRound, x); }
  static Ref copysign(Ref a, Ref b) { return ir::copysign(a, b); }
  static Ref fma(Ref a, Ref b, Ref c) { return ir::fma(a, b, c); }
  static Ref exp(Ref x) { return elementary_call(Library::kExp, x); }
  static Ref tanh(Ref x) { return elementary_call(Library::kTanh, x); }
  static Ref quotient(Ref a, Ref b) { return a / b; }
  static Ref remainder(Ref a, Ref b) { return ir::apply(Op::kRem, a, b); }
};

template <class Formula>
Ref emit(Formula /*formula*/, Ref a, Ref b, Ref c) {
  return Formula::of(Operations(), a, b, c);
}

// These have instructions of their own, or need other ones for bool.
Ref emit(formulas::Scale /*formula*/, Ref a, Ref b, Ref /*c*/) {
  return ir::apply(Op::kScale, a, b);
}
Ref emit(formulas::Chain /*formula*/, Ref a, Ref b, Ref /*c*/) {
  return ir::apply(Op::kChain, a, b);
}
Ref emit(formulas::Mul /*formula*/, Ref a, Ref b, Ref /*c*/) {
  return combine(ir::Combine::kProduct, a, b);
}

// The tangents that share a divisor share its reciprocal too, unless that overflows.
Ref emit(formulas::Unscale formula, Ref tangent, Ref divisor, Ref /*c*/) {
  if (tangent.number() == 0) return tangent;
  const Ref inverse = 1 / divisor;
  return ir::rare(inverse * divisor > 2, decltype(formula)::of(Operations(), tangent, divisor),
                  ir::apply(Op::kChain, tangent, inverse));
}

// On the CPU it shares most of its instructions with tanh.
Ref emit(formulas::TanhSlope formula, Ref x, Ref /*b*/, Ref /*c*/) {
  return x.builder->target().is_gpu ? decltype(formula)::of(Operations(), x)
                                    : elementary_call(Library::kTanhSlope, x);
}

struct Generated {
  int64_t cost = 0;
  Ref (*emit)(Ref a, Ref b, Ref c) = nullptr;
};

// By the position of a formula.
constexpr auto kGenerated = [] {
  std::array<Generated, formulas::kCount> all;
  formulas::for_each([&]<class F>(F) {
    if constexpr (F::kCost != formulas::kNotGenerated)
      all[F::kPosition] = {F::kCost, [](Ref a, Ref b, Ref c) { return emit(F(), a, b, c); }};
  });
  return all;
}();

std::optional<double> second_number(const Term& term) {
  const Term::Input& input = term.inputs[1];
  if (input.datum != kNone || input.number.is_symbolic()) return std::nullopt;
  return input.number.to<double>();
}

// An exponent that takes only products, a quotient and a root. Each product costs a little
// accuracy.
std::optional<double> simple_exponent(const Term& term, DType dtype) {
  const std::optional<double> y = term.is(kPow) ? second_number(term) : std::nullopt;
  if (!y) return std::nullopt;
  if (is_floating_point(dtype) && std::abs(*y) == 0.5) return y;
  const double highest = dtype == DType::kFloat32 ? 4 : 16;
  const double lowest = dtype == DType::kFloat64 ? -16 : (dtype == DType::kFloat32 ? -2 : 0);
  return *y == std::trunc(*y) && *y >= lowest && *y <= highest ? y : std::nullopt;
}

Ref power(Ref x, double exponent) {
  if (exponent < -2) return power(1 / x, -exponent);
  if (exponent < 0) return 1 / power(x, -exponent);
  if (exponent == 0.5) return ir::apply(Op::kSqrt, x);
  Ref result = x.like(1);
  for (auto bits = static_cast<int>(exponent); bits != 0; bits /= 2, x = x * x) {
    if (bits % 2 != 0) result = result * x;
  }
  return result;
}

// As convert_element.
Ref converted(Ref x, Kind kind) {
  if (!is_float(x.kind()) || is_float(kind) || kind == Kind::kBool) return convert(x, kind);
  ir::Builder& builder = *x.builder;
  const Ref fits = abs(x) < 0x1p63;
  const Ref limit = select(x > 0, builder.integer(INT64_MAX),
                           select(x < 0, builder.integer(INT64_MIN), builder.integer(0)));
  return convert(select(fits, convert(select(fits, x, x.like(0)), Kind::kInt64), limit), kind);
}

Ref with_product(const Term& term, absl::Span<const Ref> x, bool tangent) {
  const bool subtracts = term.is(kSub);
  const Ref a = subtracts && term.product_is_second ? -x[0] : x[0];
  const Ref c = subtracts && !term.product_is_second ? -x[2] : x[2];
  if (term.product == &kScale) return ir::apply(Op::kScaleAdd, a, x[1], c);
  if (term.product == &kChain) return ir::apply(Op::kChainAdd, a, x[1], c);
  if ((a.bits() && x[1].bits()) || (tangent && c.number() == 0))
    return sum_of(a * x[1], c, tangent);
  return fma(a, x[1], c);
}

Ref unrounded(const Flow& flow, const Term& term, absl::Span<const Ref> x) {
  const Datum& output = flow.data[term.outputs[0]];
  const DType dtype = compute_dtype(output.type.dtype);
  if (term.product != nullptr) return with_product(term, x, output.tangent);
  if (term.is(kAdd)) return sum_of(x[0], x[1], output.tangent);
  if (term.is(kSub))
    return output.tangent && x[0].number() == 0 && !x[1].bits() ? -x[1] : x[0] - x[1];
  if (term.is(kSeldom)) return ir::rare(x[0], x[1], x[2]);
  if (term.is(kConvert)) return converted(x[0], kind_of(dtype));
  if (const std::optional<double> y = simple_exponent(term, dtype)) return power(x[0], *y);
  const ScalarDefinition& scalar = term.primitive->scalar;
  const auto operand = [&](size_t i) { return i < x.size() ? x[i] : Ref(); };
  if (scalar.calls_library(dtype))
    return elementary_call(ir::library_named(scalar.library.name), x[0], operand(1));
  return kGenerated[scalar.formula].emit(x[0], operand(1), operand(2));
}

ir::HalfFormat format_of(DType dtype) {
  return dtype == DType::kFloat16 ? ir::HalfFormat::kFloat16 : ir::HalfFormat::kBFloat16;
}

}  // namespace

DType working_dtype(const Flow& flow, const Term& term) {
  // The last tensor, since the first of `where` is its condition.
  for (size_t k = term.arity(); k-- > 0;) {
    if (term.inputs[k].datum != kNone)
      return compute_dtype(flow.data[term.inputs[k].datum].type.dtype);
  }
  return compute_dtype(flow.data[term.outputs[0]].type.dtype);
}

Kind kind_of(DType dtype) {
  if (is_floating_point(dtype)) return dtype == DType::kFloat64 ? Kind::kFloat64 : Kind::kFloat32;
  return dtype == DType::kBool ? Kind::kBool
                               : (dtype == DType::kInt32 ? Kind::kInt32 : Kind::kInt64);
}

Kind kind_in_memory(DType dtype) { return is_narrow(dtype) ? Kind::kBits16 : kind_of(dtype); }

Ref from_memory(Ref x, DType dtype) { return is_narrow(dtype) ? unpacked(x, format_of(dtype)) : x; }
Ref to_memory(Ref x, DType dtype) { return is_narrow(dtype) ? packed(x, format_of(dtype)) : x; }
Ref rounded_to(Ref x, DType dtype) { return is_narrow(dtype) ? rounded(x, format_of(dtype)) : x; }

int64_t arithmetic_cost(const Flow& flow, const Term& term) {
  const DType dtype = working_dtype(flow, term);
  if (const std::optional<double> y = simple_exponent(term, dtype))
    return *y >= 1 ? 2 : 2 * kDivision;
  if (!is_floating_point(dtype) && (term.is(kPow) || term.is(kQuotient) || term.is(kFmod))) {
    // Only a divisor that cannot trap.
    const double divisor = term.is(kPow) ? 0 : second_number(term).value_or(0);
    return divisor >= 1 && divisor <= INT32_MAX ? kDivision : 0;
  }
  const ScalarDefinition& scalar = term.primitive->scalar;
  if (!scalar.exists()) return term.is(kConvert) ? 1 : 0;
  return scalar.calls_library(dtype) ? int64_t{formulas::kElementary}
                                     : kGenerated[scalar.formula].cost;
}

Ref sum_of(Ref a, Ref b, bool tangent) {
  if (tangent && a.number() == 0) return b;
  return tangent && b.number() == 0 ? a : combine(ir::Combine::kSum, a, b);
}

Ref arithmetic(const Flow& flow, const Term& term, absl::Span<const Ref> x) {
  if (term.is(kClone)) return x[0];
  return rounded_to(unrounded(flow, term, x), flow.data[term.outputs[0]].type.dtype);
}

}  // namespace lamina::internal::fusion
