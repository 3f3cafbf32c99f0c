#include "lamina/compiler/ir/maths.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "absl/types/span.h"
#include "lamina/compiler/ir/maths_constants.h"

// Everything here must hold whether `fma` rounds once or twice. No integer is converted, multiplied
// or shifted with its sign, since AVX2 cannot do those to 64 bits.
namespace lamina::internal::ir {
namespace {

using Numbers = absl::Span<const double>;
using std::numbers::ln2;
using std::numbers::log2e;

// ---- Tools.

bool is_single(Ref x) { return x.kind() == Kind::kFloat32; }
bool has_fma(Ref x) { return x.builder->target().has_fma; }
int fraction_bits(Ref x) { return is_single(x) ? 23 : 52; }
int exponent_bias(Ref x) { return is_single(x) ? 127 : 1023; }
Numbers numbers_for(Ref x, Numbers of32, Numbers of64) { return is_single(x) ? of32 : of64; }
Numbers ln2_parts(Ref x) { return numbers_for(x, kLn2Parts32, kLn2Parts64); }

Ref fma(Ref a, double b, Ref c) { return ir::fma(a, a.like(b), c); }
Ref fma(Ref a, Ref b, double c) { return ir::fma(a, b, a.like(c)); }
Ref fma(Ref a, double b, double c) { return ir::fma(a, a.like(b), a.like(c)); }

// Each is one instruction, and keeps a NaN.
Ref at_most(Ref x, double most) { return select(x > most, x.like(most), x); }
Ref at_least(Ref x, double least) { return select(x < least, x.like(least), x); }

Ref sign_bit(Ref bits) { return bits & to_bits(from_bits(bits).like(-0.0)); }
// Negated where `bits` is negative.
Ref flipped(Ref x, Ref bits) { return from_bits(to_bits(x) ^ sign_bit(bits)); }

// Estrin's scheme, down to three terms, where it would save no time.
Ref polynomial(Ref x, Numbers coefficients) {
  std::vector<Ref> terms;
  for (const double coefficient : coefficients) terms.push_back(x.like(coefficient));
  for (; terms.size() > 3; x = x * x) {
    std::vector<Ref> pairs;
    for (size_t i = 0; i < terms.size(); i += 2) {
      pairs.push_back(i + 1 < terms.size() ? fma(terms[i + 1], x, terms[i]) : terms[i]);
    }
    terms = std::move(pairs);
  }
  Ref sum = terms.back();
  for (size_t i = terms.size() - 1; i-- > 0;) sum = fma(sum, x, terms[i]);
  return sum;
}

Ref polynomial(Ref x, Numbers of32, Numbers of64) {
  return polynomial(x, numbers_for(x, of32, of64));
}

struct Whole {
  Ref value;
  // The low ones are the value plus an offset.
  Ref bits;
};

// The whole number nearest to x * factor. Adding a large number pushes the fraction out.
Whole nearest(Ref x, double factor, int offset = 0) {
  const double large = std::ldexp(1.5, fraction_bits(x)) + offset;
  const Ref sum = fma(x, factor, large);
  return {sum - large, to_bits(sum)};
}

// The float whose exponent field is the low bits.
Ref with_exponent(Ref bits) { return from_bits(bits << fraction_bits(from_bits(bits))); }

// x - n * the sum of the parts.
Ref reduced(Ref x, Ref n, Numbers parts) {
  for (const double part : parts) x = fma(n, -part, x);
  return x;
}

// A number as an unevaluated sum.
struct Pair {
  Ref high;
  Ref low;
};

// `a` is zero, or its exponent is at least that of `b`.
Pair exact_sum(Ref a, Ref b) {
  const Ref sum = a + b;
  return {sum, b - (sum - a)};
}

// Of doubles. Without FMA it is good to about 100 bits.
Pair exact_product(Ref a, Ref b) {
  const Ref product = a * b;
  if (has_fma(a)) return {product, fma(a, b, -product)};
  const auto halves = [](Ref x) {
    const Ref high = from_bits(to_bits(x) & -0x1p27);
    return Pair{high, x - high};
  };
  const Pair x = halves(a);
  const Pair y = halves(b);
  Ref error = fma(x.high, y.high, -product);
  error = fma(x.high, y.low, error);
  error = fma(x.low, y.high, error);
  return {product, fma(x.low, y.low, error)};
}

// ---- Exponentials: exp(x) = 2^n exp(r), where r = x - n log(2) is at most log(2) / 2 in size.

Ref small_expm1(Ref r) {
  const Ref p = polynomial(r, kExp32, kExp64);
  return fma(r * r, p, r);
}

// expm1(r) for r = x + tail - n log(2), without the error of rounding r.
Pair precise_expm1(Ref x, Ref tail, Ref n) {
  const Ref high = fma(n, -ln2_parts(x)[0], x);
  const Ref low = fma(n, -ln2_parts(x)[1], tail);
  const Ref r = high + low;
  const Ref p = polynomial(r, kExp32, kExp64);
  return {high, fma(r * r, p, low)};
}

// The most that two normal factors can scale by. At its negative both are zero, so that a masked
// element costs no underflow, which some processors are slow at.
double exp_limit(Ref x) { return 2 * exponent_bias(x) * ln2; }

// x + tail, if there is a tail.
Ref exp(Ref x, Ref tail = {}) {
  x = at_most(at_least(x, -exp_limit(x)), exp_limit(x));
  const Whole n = nearest(x, log2e, 2 * exponent_bias(x));
  Ref rest;
  if (tail) {
    const Pair parts = precise_expm1(x, tail, n.value);
    rest = parts.high + parts.low;
  } else {
    rest = small_expm1(reduced(x, n.value, ln2_parts(x)));
  }
  // 2^n is two factors, so that the last product overflows or becomes subnormal as it should.
  const Ref half = n.bits >> 1;
  const Ref first = with_exponent(half);
  const Ref second = with_exponent(n.bits - half);
  return fma(rest, first, first) * second;
}

Ref expm1(Ref x) {
  const Ref bounded = at_most(at_least(x, -40), is_single(x) ? 89 : 710);
  const Whole n = nearest(bounded, log2e, exponent_bias(x) - 1);
  const Pair rest = precise_expm1(bounded, x.like(-0.0), n.value);
  // Half of 2^n, which may itself overflow.
  const Ref scale = with_exponent(n.bits);
  const Ref half = fma(scale, rest.low, fma(scale, rest.high, scale - 0.5));
  const Ref is_tiny = abs(x) < 0x1p-60;
  return select(is_tiny, x, half + half);
}

// With |x| = n log(2) / 2 + r and c = r coth(r), exp(2 |x|) is 2^n (c + r) / (c - r). The series of
// c is far shorter than that of exp, and its division merges with the one that tanh needs anyway.
// The derivative, (1 - tanh |x|) (1 + tanh |x|), builds the same instructions up to the last few.
Ref tanh_or_slope(Library function, Ref x) {
  // By here the derivative has underflowed.
  const Ref a = at_most(abs(x), is_single(x) ? 53 : 374);
  const Whole n = nearest(a, 2 * log2e, exponent_bias(x) - 1);
  // 2^n would overflow, and from here on only the derivative needs all of it.
  const Whole capped =
      nearest(at_most(abs(x), is_single(x) ? 20 : 200), 2 * log2e, exponent_bias(x) - 1);
  // The error of this one step grows with n, but tanh flattens faster.
  Ref r = fma(n.value, -ln2 / 2, a);
  // The nearest double to log(2) is further off, for its size, than the nearest float.
  if (!is_single(x)) r = fma(n.value, (ln2 - kLn2Parts64[0] - kLn2Parts64[1]) / 2, r);
  const Ref z = r * r;
  const Ref p = polynomial(z, kCoth32, kCoth64);
  // The result is (k (c + r) + r) / (that + c - r), for k = (2^n - 1) / 2.
  const Ref k = with_exponent(capped.bits) - 0.5;
  const Ref sum = fma(z, p, r);
  const Ref numerator = fma(k, sum, k + r);
  // Built on the numerator, so that the error of that cancels as the result nears 1.
  const Ref gap_less_one = fma(z, p, -r);
  const Ref denominator = numerator + gap_less_one + 1;
  const Ref value = numerator / denominator;
  if (function == Library::kTanh) return flipped(value, to_bits(x));
  const Ref gap = gap_less_one + 1;
  return fma(gap, value, gap) / denominator *
         with_exponent(capped.bits - n.bits + exponent_bias(x));
}

// erf(a) = -expm1(log(erfc(a))), and one polynomial gives that logarithm for every a.
Ref erf(Ref x) {
  const Ref a = at_most(abs(x), is_single(x) ? 4 : 6);
  const Ref power = fma(a, polynomial(a, kErf32, kErf64), a);
  const Whole n = nearest(power, -log2e, exponent_bias(x));
  // As in tanh, one step is enough.
  const Ref rest = small_expm1(fma(n.value, -ln2, -power));
  const Ref scale = with_exponent(n.bits);
  const Ref whole = 1 - scale;
  return flipped(fma(-scale, rest, whole), to_bits(x));
}

// erfc(a) = exp(-a^2) P(s) / (a + k), where s = (a - k) / (a + k). The exponential is the one that
// the derivative needs.
Ref erfc(Ref x) {
  const double centre = is_single(x) ? 2 : 4;
  const Ref a = at_most(abs(x), is_single(x) ? 10.1 : 27.3);
  const Ref inverse = 1 / (a + centre);
  const Ref factor = polynomial((a - centre) * inverse, kErfc32, kErfc64) * inverse;
  // What rounding the square has lost would otherwise cost a^2 units in the last place.
  const Ref high = from_bits(to_bits(a) & (is_single(x) ? -0x1p12 : -0x1p27));
  const Ref lost = has_fma(x) ? fma(a, a, -(a * a)) : fma(a - high, a + high, high * high - a * a);
  const Ref tail = exp(-(x * x)) * fma(-lost, factor, factor);
  return select(x < 0, 2 - tail, tail);
}

// ---- Sine and cosine.

// Both build the same instructions up to the last few, which the builder then shares.
Ref sin_or_cos(Library function, Ref x) {
  const Whole n = nearest(x, 2 / std::numbers::pi);
  Ref r;
  if (has_fma(x)) {
    r = reduced(x, n.value, numbers_for(x, kHalfPiParts32, kHalfPiParts64));
  } else {
    // Short parts have exact products with n.
    const Ref wide = convert(x, Kind::kFloat64);
    const Numbers parts = numbers_for(x, kHalfPiShortParts32, kHalfPiShortParts64);
    r = convert(reduced(wide, convert(n.value, Kind::kFloat64), parts), x.kind());
  }
  const Ref z = r * r;
  // Adding 0 here is what keeps sin(-0) negative.
  const Ref cube = fma(r, z, 0.0);
  const Ref sine = fma(cube, polynomial(z, kSin32, kSin64), r);
  const Ref cosine = fma(z, polynomial(z, kCos32, kCos64), 1.0);

  // As a comparison of floats, it becomes a mask rather than a branch in scalar code too.
  const Ref is_even = equal(from_bits(n.bits & -2), from_bits(n.bits));
  const bool is_sine = function == Library::kSin;
  const Ref negative = (is_sine ? n.bits : n.bits + 1) << (8 * bytes_of(x.kind()) - 2);
  const Ref value = is_sine ? select(is_even, sine, cosine) : select(is_even, cosine, sine);

  const double most_quarters = is_single(x) ? 0x1p17 : (has_fma(x) ? 0x1p40 : 0x1p20);
  // An infinity makes r NaN, and so does not count.
  const Ref is_large = fma(n.value, n.value, r) > most_quarters * most_quarters;
  // The C library is quick on 0.
  const Ref slow = library(function, select(is_large, x, x.like(0)));
  return rare(is_large, slow, flipped(value, negative));
}

// ---- Logarithms.

// 2^exponent (1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2). Both are finite for any bits.
struct Factors {
  Ref exponent;
  Ref f;
};

Factors factors(Ref x, bool may_be_subnormal = true) {
  const int bits = fraction_bits(x);
  const double unit = std::ldexp(1, bits);
  Ref offset = x.like(unit + exponent_bias(x));
  if (may_be_subnormal) {
    const Ref is_subnormal = x < std::ldexp(1, 1 - exponent_bias(x));
    x = select(is_subnormal, x * unit, x);
    offset = select(is_subnormal, offset + bits, offset);
  }
  const Ref lowest = to_bits(x.like(std::numbers::sqrt2 / 2));
  const Ref moved = to_bits(x) + (to_bits(x.like(1)) - lowest);
  const Ref field = moved >> bits;
  const Ref exponent = from_bits(field | to_bits(x.like(unit))) - offset;
  return {exponent, from_bits((moved & (unit - 1)) + lowest) - 1};
}

// `usual` if x is positive and finite, and otherwise log(x).
Ref with_log_limits(Ref x, Ref usual) {
  const Ref of_positive = select(x < HUGE_VAL, usual, x);
  const Ref of_others = select(is_zero(x), x.like(-HUGE_VAL), x.like(NAN));
  return select(x > 0, of_positive, of_others);
}

// The logarithm of the factors, plus a small term. With s = f / (2 + f), 2 s is f - s f, which
// leaves the error of s out of the leading term.
Ref log_of(Factors x, Ref small) {
  const Ref s = x.f / (x.f + 2);
  const Ref z = s * s;
  const Ref slope = fma(z, polynomial(z, kLog32, kLog64), -x.f);
  const Ref high = fma(x.exponent, ln2_parts(s)[0], x.f);
  return high + fma(s, slope, fma(x.exponent, ln2_parts(s)[1], small));
}

Ref log(Ref x) { return with_log_limits(x, log_of(factors(x), x.like(-0.0))); }

Ref log1p(Ref x) {
  const Ref sum = x + 1;
  const Ref lost = (x - (sum - 1)) / sum;
  const Ref value = with_log_limits(sum, log_of(factors(sum, /*may_be_subnormal=*/false), lost));
  return select(is_zero(x), x, value);
}

// ---- Powers. The error of log(a) is multiplied by up to 745, so it needs more bits than a has.

// `usual` if a, which is not negative, is positive and finite, and otherwise log(a).
Ref with_magnitude_limits(Ref a, Ref usual) {
  const Ref of_positive = select(a < HUGE_VAL, usual, a);
  return select(is_zero(a), a.like(-HUGE_VAL), of_positive);
}

// Computed in doubles.
Ref single_power(Ref a, Ref y) {
  const Factors parts = factors(a);
  const Ref f = convert(parts.f, Kind::kFloat64);
  const Ref exponent = convert(with_magnitude_limits(a, parts.exponent), Kind::kFloat64);
  const Ref s = f / (f + 2);
  const Ref log2 = fma(s, polynomial(s * s, kPowLog32), exponent);
  const Ref power = at_most(at_least(convert(y, Kind::kFloat64) * log2, -200), 200);
  const Whole n = nearest(power, 1, exponent_bias(power));
  const Ref r = power - n.value;
  const Ref fraction = fma(r, polynomial(r, kPowExp32), 1.0);
  return convert(fraction * with_exponent(n.bits), Kind::kFloat32);
}

// To about 64 bits. With u = f / (1 + f / 2), log(1 + f) is u + u^3 (1 / 12 + u^2 P(u^2)).
Pair precise_log(Factors x) {
  const Ref minus_half = x.f * -0.5;
  const Ref inverse = 1 / (1 - minus_half);
  const Ref u = x.f * inverse;
  const Pair excess = exact_product(u, minus_half);
  const Ref u_low = ((x.f - u) + excess.high + excess.low) * inverse;

  const Pair square = exact_product(u, u);
  const Ref z = square.high;
  const Pair cube = exact_product(u, z);
  const Ref series = fma(z, polynomial(z, kPowLog64), kTwelfthParts[1]);
  const Pair factor = exact_sum(u.like(kTwelfthParts[0]), series);
  const Pair rest = exact_product(cube.high, factor.high);

  const Pair leading = exact_sum(x.exponent * kLn2Parts64[0], u);
  const Pair sum = exact_sum(leading.high, rest.high);
  const Ref slope = fma(z, fma(z, 1.0 / 16, 0.25), 1.0);
  Ref low = fma(u_low, slope, fma(x.exponent, kLn2Parts64[1], leading.low));
  low = fma(fma(u, square.low, cube.low), factor.high, low);
  low = low + fma(cube.high, factor.low, rest.low);
  return {sum.high, low + sum.low};
}

Ref double_power(Ref a, Ref y) {
  const Pair log = precise_log(factors(a));
  const Pair power = exact_product(y, with_magnitude_limits(a, log.high));
  const Ref tail = fma(y, log.low, power.low);
  const Ref in_range = abs(power.high) < exp_limit(a);
  return exp(power.high, select(in_range, tail, a.like(0)));
}

// Of a number that is not negative. Infinity counts as whole.
Ref is_whole(Ref a) {
  const double unit = std::ldexp(1, fraction_bits(a));
  const Ref bounded = at_most(a, unit);
  return equal(bounded + unit - unit, bounded);
}

Ref pow(Ref x, Ref y) {
  const Ref a = abs(x);
  const Ref b = abs(y);
  Ref value = is_single(x) ? single_power(a, y) : double_power(a, y);
  const Ref whole = is_whole(b);
  const Ref odd = whole & !is_whole(b * 0.5);
  value = select(odd, flipped(value, to_bits(x)), value);

  Ref undefined = x < 0;
  undefined = undefined & (a < HUGE_VAL);
  undefined = undefined & !whole;
  value = select(undefined, x.like(NAN), value);

  // Where log(a) * y may be NaN, though the power is 1.
  const Ref base = select(equal(b, b.like(HUGE_VAL)), a, x);
  const Ref is_one = equal(base, x.like(1));
  return select(is_one | is_zero(y), x.like(1), value);
}

}  // namespace

Ref elementary(Library function, Ref x, Ref y) {
  // clang-format off
  switch (function) {
    case Library::kExp: return exp(x);
    case Library::kExpm1: return expm1(x);
    case Library::kLog: return log(x);
    case Library::kLog1p: return log1p(x);
    case Library::kSin:
    case Library::kCos: return sin_or_cos(function, x);
    case Library::kTanh:
    case Library::kTanhSlope: return tanh_or_slope(function, x);
    case Library::kErf: return erf(x);
    case Library::kErfc: return erfc(x);
    case Library::kPow: return pow(x, y);
  }
  // clang-format on
  return library(function, x, y);
}

}  // namespace lamina::internal::ir
