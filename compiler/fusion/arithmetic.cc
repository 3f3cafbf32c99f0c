#include "lamina/compiler/fusion/arithmetic.h"

#include <cmath>

#include "lamina/compiler/ir/maths.h"
#include "lamina/compiler/ir/nest.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

using ir::Kind;
using ir::Library;
using ir::Op;
using ir::Ref;

constexpr int64_t kDivision = 4;
constexpr int64_t kElementary = 24;

struct Rule {
  int64_t cost = 0;
  Ref (*emit)(Ref a, Ref b) = nullptr;
};

template <Op kOp>
constexpr Rule plain(int64_t cost = 1) {
  return {cost, [](Ref a, Ref b) { return ir::apply(kOp, a, b); }};
}
template <Op kOp>
constexpr Rule kComparison = {1, [](Ref a, Ref b) { return ir::compare(kOp, a, b); }};
template <Library kFunction>
constexpr Rule kMaths = {kElementary, [](Ref a, Ref b) {
                           return a.builder->add(Op::kElementary, a.type(), a, b, {},
                                                 static_cast<int64_t>(kFunction));
                         }};

// The tangents that share a divisor share its reciprocal too, unless that overflows.
Ref unscaled(Ref tangent, Ref divisor) {
  if (tangent.number() == 0) return tangent;
  const Ref inverse = 1 / divisor;
  return ir::rare(inverse * divisor > 2, select(is_zero(tangent), tangent, tangent / divisor),
                  ir::apply(Op::kChain, tangent, inverse));
}

Ref tanh_slope(Ref x, Ref none) {
  if (x.builder->target().is_gpu) return 4 * ir::sigmoid_slope(x + x);
  return kMaths<Library::kTanhSlope>.emit(x, none);
}

// One with no `emit` is handled by name, or is not generated.
const HashMap<const Primitive*, Rule>& rules() {
  return lasting([] {
    return HashMap<const Primitive*, Rule>{
        {&kExp, kMaths<Library::kExp>},
        {&kExpm1, kMaths<Library::kExpm1>},
        {&kLog, kMaths<Library::kLog>},
        {&kLog1p, kMaths<Library::kLog1p>},
        {&kLog2, kMaths<Library::kLog2>},
        {&kLog10, kMaths<Library::kLog10>},
        {&kSin, kMaths<Library::kSin>},
        {&kCos, kMaths<Library::kCos>},
        {&kTan, kMaths<Library::kTan>},
        {&kAsin, kMaths<Library::kAsin>},
        {&kAcos, kMaths<Library::kAcos>},
        {&kAtan, kMaths<Library::kAtan>},
        {&kSinh, kMaths<Library::kSinh>},
        {&kCosh, kMaths<Library::kCosh>},
        {&kTanh, kMaths<Library::kTanh>},
        {&kAsinh, kMaths<Library::kAsinh>},
        {&kAcosh, kMaths<Library::kAcosh>},
        {&kAtanh, kMaths<Library::kAtanh>},
        {&kErf, kMaths<Library::kErf>},
        {&kErfc, kMaths<Library::kErfc>},
        {&kPow, kMaths<Library::kPow>},
        {&kAtan2, kMaths<Library::kAtan2>},
        {&kHypot, kMaths<Library::kHypot>},
        {&kFmod, kMaths<Library::kFmod>},
        {&kSigmoid, {kElementary, [](Ref a, Ref) { return ir::sigmoid(a); }}},
        {&kSigmoidSlope, {kElementary, [](Ref a, Ref) { return ir::sigmoid_slope(a); }}},
        {&kTanhSlope, {kElementary, tanh_slope}},
        {&kPerturbation, {1, [](Ref a, Ref) { return a.like(0); }}},
        {&kSqrt, plain<Op::kSqrt>(kDivision)},
        {&kFloor, plain<Op::kFloor>()},
        {&kCeil, plain<Op::kCeil>()},
        {&kRound, plain<Op::kRound>()},
        {&kNeg, plain<Op::kNeg>()},
        {&kAbs, {1, [](Ref a, Ref) { return abs(a); }}},
        {&kSign,
         {4, [](Ref a,
                Ref) { return select(a > 0, a.like(1), select(a < 0, a.like(-1), a.like(0))); }}},
        {&kClone, {1, [](Ref a, Ref) { return a; }}},
        {&kMul, {1, [](Ref a, Ref b) { return combine(ir::Combine::kProduct, a, b); }}},
        {&kDiv, plain<Op::kDiv>(kDivision)},
        {&kQuotient, plain<Op::kDiv>(kDivision)},
        {&kScale, plain<Op::kScale>()},
        {&kChain, plain<Op::kChain>()},
        {&kUnscale, {kDivision, unscaled}},
        {&kMaximum, {2, ir::maximum}},
        {&kMinimum, {2, ir::minimum}},
        {&kCopysign, {2, ir::copysign}},
        {&kAnd, plain<Op::kAnd>()},
        {&kOr, plain<Op::kOr>()},
        {&kXor, plain<Op::kXor>()},
        {&kEq, kComparison<Op::kEq>},
        {&kNe, kComparison<Op::kNe>},
        {&kLt, kComparison<Op::kLt>},
        {&kLe, kComparison<Op::kLe>},
        {&kAdd, {1}},
        {&kSub, {1}},
        {&kWhere, {1}},
        {&kSeldom, {1}},
        {&kConvert, {1}},
        {&kLgamma, {}},
        {&kPolygamma, {}},
    };
  });
}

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

}  // namespace

bool is_elementwise(const Primitive& primitive) { return rules().contains(&primitive); }

DType working_dtype(const Flow& flow, const Term& term) {
  // The last tensor, since the first of `where` is its condition.
  for (size_t k = term.inputs.size(); k-- > 0;) {
    if (term.inputs[k].datum != kNone) return flow.data[term.inputs[k].datum].type.dtype;
  }
  return flow.data[term.outputs[0]].type.dtype;
}

Kind kind_of(DType dtype) {
  if (is_floating_point(dtype)) return dtype == DType::kFloat64 ? Kind::kFloat64 : Kind::kFloat32;
  return dtype == DType::kBool ? Kind::kBool
                               : (dtype == DType::kInt32 ? Kind::kInt32 : Kind::kInt64);
}

int64_t arithmetic_cost(const Flow& flow, const Term& term) {
  const DType dtype = working_dtype(flow, term);
  if (const std::optional<double> y = simple_exponent(term, dtype))
    return *y >= 1 ? 2 : 2 * kDivision;
  if (!is_floating_point(dtype) && (term.is(kPow) || term.is(kQuotient) || term.is(kFmod))) {
    // Only a divisor that cannot trap.
    const double divisor = term.is(kPow) ? 0 : second_number(term).value_or(0);
    return divisor >= 1 && divisor <= INT32_MAX ? kDivision : 0;
  }
  return rules().at(term.primitive).cost;
}

Ref sum_of(Ref a, Ref b, bool tangent) {
  if (tangent && a.number() == 0) return b;
  return tangent && b.number() == 0 ? a : combine(ir::Combine::kSum, a, b);
}

Ref arithmetic(const Flow& flow, const Term& term, absl::Span<const Ref> x) {
  const Datum& output = flow.data[term.outputs[0]];
  const DType dtype = output.type.dtype;
  if (term.product != nullptr) return with_product(term, x, output.tangent);
  if (term.is(kAdd)) return sum_of(x[0], x[1], output.tangent);
  if (term.is(kSub))
    return output.tangent && x[0].number() == 0 && !x[1].bits() ? -x[1] : x[0] - x[1];
  if (term.is(kWhere)) return select(x[0], x[1], x[2]);
  if (term.is(kSeldom)) return ir::rare(x[0], x[1], x[2]);
  if (term.is(kConvert)) return converted(x[0], kind_of(dtype));
  if (term.is(kFmod) && !is_floating_point(dtype)) return ir::apply(Op::kRem, x[0], x[1]);
  if (const std::optional<double> y = simple_exponent(term, dtype)) return power(x[0], *y);
  return rules().at(term.primitive).emit(x[0], x.size() > 1 ? x[1] : Ref());
}

}  // namespace lamina::internal::fusion
