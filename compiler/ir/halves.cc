// bfloat16 is always rounded by integer arithmetic, since x86's instruction for it would flush
// subnormals to zero.
#include "lamina/compiler/ir/halves.h"

#include <algorithm>
#include <cmath>

#include "lamina/core/types/half.h"

namespace lamina::internal::ir {
namespace {

// Parts of a float32.
constexpr int32_t kExponent = 0x7f800000;
constexpr int32_t kQuiet = 0x00400000;
constexpr int32_t kUpperHalf = ~0xffff;
// What turns float16's exponent into float32's. For infinity and NaN it is added twice.
constexpr int32_t kRebias = 0x38000000;
constexpr double kLeastNormal = 0x1p-14;
// From here on, a number rounds to float16's infinity.
constexpr double kOverflow = 65520;

bool has_instructions(Ref x) { return x.builder->target().converts_float16; }

Ref from_float16(Ref bits) { return bits.builder->add(Op::kFromFloat16, {Kind::kFloat32}, bits); }
Ref to_float16(Ref x) { return x.builder->add(Op::kToFloat16, {Kind::kBits16}, x); }

// Whether `x` is arithmetic on values of which `is_short` holds. On a CPU, its NaN is then quiet,
// and either one of theirs or one with no payload, so rounding needs no case for it.
bool keeps_nan_short(Ref x, bool (*is_short)(Ref)) {
  const Instruction& instruction = x.instruction();
  const Op op = instruction.op;
  if (x.builder->target().is_gpu || (op != Op::kSqrt && (op < Op::kAdd || op > Op::kDiv)))
    return false;
  return std::ranges::all_of(instruction.operands, [&](int id) {
    const Ref operand = {x.builder, id};
    return id == kNone || !std::isnan(operand.number().value_or(NAN)) || is_short(operand);
  });
}

bool is_rounded_float16(Ref x) {
  return x.instruction().op == Op::kFromFloat16 && x.operand(0).instruction().op == Op::kToFloat16;
}

// Whether the lower half of its bits is known to be zero.
bool is_bfloat16(Ref x) {
  if (x.instruction().op != Op::kBitcast) return false;
  const Ref word = x.operand(0);
  const Op op = word.instruction().op;
  return (op == Op::kAnd && word.operand(1).bits() == kUpperHalf) ||
         (op == Op::kShiftLeft && word.operand(1).bits() == 16);
}

Ref rebias(Ref is_finite, Ref word) {
  return select(is_finite, word.like(kRebias), word.like(2 * kRebias));
}

Ref unpacked_float16(Ref word) {
  const Ref magnitude = word & 0x7fff;
  const Ref subnormal = to_bits(convert(magnitude, Kind::kFloat32) * 0x1p-24);
  const Ref normal = (magnitude << 13) + rebias(magnitude < 0x7c00, word);
  const Ref unsigned_bits = select(magnitude < 0x400, subnormal, normal);
  return from_bits(unsigned_bits | (word & 0x8000) << 16);
}

Ref packed_float16(Ref x) {
  const Ref magnitude = abs(x);
  // Floats near 0.5 are 2^-24 apart, as float16's subnormals are.
  const Ref subnormal = to_bits(magnitude + 0.5) & 0x3ff;
  const Ref word = to_bits(magnitude);
  const Ref normal = (word - rebias(word < kExponent, word)) >> 13;
  const Ref unsigned_bits = select(magnitude < kLeastNormal, subnormal, normal);
  return unsigned_bits | (to_bits(x) >> 16 & 0x8000);
}

Ref rounded_float16(Ref x) {
  const Ref word = to_bits(x);
  if (has_instructions(x)) {
    // Float16 drops a NaN's payload. So does a GPU's instruction, and a CPU's does not.
    if (!x.builder->target().is_gpu && !keeps_nan_short(x, is_rounded_float16))
      x = select(is_nan(x), from_bits((word & -kQuiet) | kQuiet), x);
    return from_float16(to_float16(x));
  }
  const Ref magnitude = abs(x);
  // The floats near `large` are as far apart as the float16 values near x, so the sum rounds x.
  const Ref power = from_bits(word & kExponent);
  const Ref large = select(power < kLeastNormal, x.like(kLeastNormal), power) * 0x1p13;
  const Ref finite = (magnitude + large) - large;
  const Ref beyond = select(is_nan(x), x.like_bits(kExponent | kQuiet), x.like(HUGE_VAL));
  return copysign(select(magnitude < kOverflow, finite, beyond), x);
}

Ref rounded_bfloat16(Ref x) {
  const Ref word = to_bits(x);
  const Ref nearest = (word + 0x7fff) + (word >> 16 & 1);
  if (keeps_nan_short(x, is_bfloat16)) return from_bits(nearest & kUpperHalf);
  const Ref quiet = word | kQuiet;
  return from_bits(select(is_nan(x), quiet, nearest) & kUpperHalf);
}

uint16_t nearest_element(double number, HalfFormat format) {
  const auto value = static_cast<float>(number);
  return format == HalfFormat::kFloat16 ? Float16(value).bits : BFloat16(value).bits;
}

}  // namespace

Ref unpacked(Ref bits, HalfFormat format) {
  if (const std::optional<int64_t> known = bits.bits()) {
    const auto element = static_cast<uint16_t>(*known);
    const float value = format == HalfFormat::kFloat16 ? float{std::bit_cast<Float16>(element)}
                                                       : float{std::bit_cast<BFloat16>(element)};
    return bits.builder->constant_bits({Kind::kFloat32}, std::bit_cast<int32_t>(value));
  }
  if (format == HalfFormat::kBFloat16) return from_bits(convert(bits, Kind::kInt32) << 16);
  return has_instructions(bits) ? from_float16(bits)
                                : unpacked_float16(convert(bits, Kind::kInt32));
}

Ref packed(Ref x, HalfFormat format) {
  if (const std::optional<double> known = x.number())
    return x.builder->constant_bits({Kind::kBits16}, nearest_element(*known, format));
  if (format == HalfFormat::kBFloat16) return convert(to_bits(x) >> 16, Kind::kBits16);
  return has_instructions(x) ? to_float16(x) : convert(packed_float16(x), Kind::kBits16);
}

Ref rounded(Ref x, HalfFormat format) {
  if (x.number()) return unpacked(packed(x, format), format);
  return format == HalfFormat::kFloat16 ? rounded_float16(x) : rounded_bfloat16(x);
}

}  // namespace lamina::internal::ir
