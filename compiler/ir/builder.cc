#include "lamina/compiler/ir/builder.h"

#include <bit>
#include <cmath>
#include <utility>

#include "lamina/compiler/ir/fold.h"

namespace lamina::internal::ir {

namespace {

bool is_pure(Op op) {
  return !has_effect(op) && op != Op::kReload && op != Op::kVariable && op != Op::kGet;
}

bool commutes(Op op) {
  return op == Op::kAdd || op == Op::kMul || op == Op::kAnd || op == Op::kOr || op == Op::kXor ||
         op == Op::kEq || op == Op::kNe || op == Op::kFma || op == Op::kScale ||
         op == Op::kScaleAdd;
}

}  // namespace

const Instruction& Ref::instruction() const { return builder->function()[id]; }

std::optional<int64_t> Ref::bits() const {
  if (id == kNone || instruction().op != Op::kConstant) return std::nullopt;
  return instruction().immediate;
}

std::optional<double> Ref::number() const {
  const std::optional<int64_t> known = bits();
  if (!known) return std::nullopt;
  if (kind() == Kind::kFloat64) return std::bit_cast<double>(*known);
  if (kind() == Kind::kFloat32) return std::bit_cast<float>(static_cast<int32_t>(*known));
  return static_cast<double>(*known);
}

Ref Ref::like(double value) const { return builder->constant(type(), value); }
Ref Ref::like_bits(int64_t bits) const { return builder->constant_bits(type(), bits); }

// The pure instructions, in an open-addressed table of their positions. Most of the time to compile
// a long kernel would go to the nodes of a standard map.
struct Builder::Known {
  // The entry that holds an equal instruction, or the empty one where it belongs.
  int& entry_of(const Function& function, const Instruction& instruction) {
    const auto& [op, type, operands, immediate] = instruction;
    uint64_t hash =
        static_cast<uint64_t>(op) << 16 | static_cast<uint64_t>(type.kind) << 8 | type.lanes;
    for (const int64_t part :
         {int64_t{operands[0]}, int64_t{operands[1]}, int64_t{operands[2]}, immediate}) {
      hash = (hash ^ part) * 0x9E3779B97F4A7C15;
      hash ^= hash >> 32;
    }
    for (;; ++hash) {
      int& entry = table[hash & (table.size() - 1)];
      if (entry == kNone || function[entry] == instruction) return entry;
    }
  }

  void make_room(const Function& function) {
    if (2 * function.size() + 2 < table.size()) return;
    for (const int position : std::exchange(table, std::vector<int>(4 * table.size(), kNone))) {
      if (position != kNone) entry_of(function, function[position]) = position;
    }
  }

  std::vector<int> table = std::vector<int>(64, kNone);
  // By position: whether its loop or branch has ended.
  std::vector<bool> is_hidden;
  // Where each open loop or branch begins.
  std::vector<size_t> scopes;
};

Builder::Builder(Target target) : target_(target), known_(std::make_unique<Known>()) {}
Builder::~Builder() = default;

Ref Builder::add(Op op, Type type, Ref a, Ref b, Ref c, int64_t immediate) {
  // A constant comes second.
  if (commutes(op) &&
      std::pair(a.bits().has_value(), a.id) > std::pair(b.bits().has_value(), b.id)) {
    std::swap(a, b);
  }
  if (const Ref folded = fold(op, type, a, b, c, immediate)) return folded;
  const Instruction instruction = {op, type, {a.id, b.id, c.id}, immediate};
  const int position = static_cast<int>(function_.size());
  if (is_pure(op)) {
    known_->make_room(function_);
    int& entry = known_->entry_of(function_, instruction);
    if (entry != kNone && !known_->is_hidden[entry]) return {this, entry};
    entry = position;
  }
  function_.push_back(instruction);
  known_->is_hidden.push_back(false);
  if (op == Op::kEnd || op == Op::kElse) {
    for (size_t i = known_->scopes.back(); i < function_.size(); ++i)
      known_->is_hidden[i] = function_[i].op != Op::kConstant;
    known_->scopes.pop_back();
  }
  if (op == Op::kLoop || op == Op::kIf || op == Op::kElse) known_->scopes.push_back(position);
  return {this, position};
}

Ref Builder::constant(Type type, double value) {
  if (type.kind == Kind::kFloat64) return constant_bits(type, std::bit_cast<int64_t>(value));
  if (type.kind != Kind::kFloat32) return constant_bits(type, static_cast<int64_t>(value));
  return constant_bits(type, std::bit_cast<int32_t>(static_cast<float>(value)));
}

Ref Builder::constant_bits(Type type, int64_t bits) {
  if (type.kind == Kind::kBool) bits &= 1;
  if (type.kind == Kind::kBits16) bits &= 0xffff;
  if (bytes_of(type.kind) == 4) bits = static_cast<int32_t>(bits);
  return add(Op::kConstant, type, {}, {}, {}, bits);
}

Ref Builder::parameter(Parameter which) {
  return add(Op::kParameter, {which == Parameter::kScratch ? Kind::kPointer : Kind::kInt64}, {}, {},
             {}, static_cast<int64_t>(which));
}

Ref abs(Ref a) { return is_float(a.kind()) ? apply(Op::kAbs, a) : select(a < 0, -a, a); }

Ref copysign(Ref magnitude, Ref sign) {
  return from_bits(to_bits(abs(magnitude)) | (to_bits(sign) & to_bits(sign.like(-0.0))));
}

Ref maximum(Ref a, Ref b) {
  if (a.kind() == Kind::kBool) return a | b;
  return select(is_nan(a), a, select(a > b, a, b));
}

Ref minimum(Ref a, Ref b) {
  if (a.kind() == Kind::kBool) return a & b;
  return select(is_nan(a), a, select(a < b, a, b));
}

Ref fma(Ref a, Ref b, Ref c) {
  return a.builder->target().has_fma && is_float(a.kind()) ? apply(Op::kFma, a, b, c) : a * b + c;
}

Ref convert(Ref a, Kind kind) {
  if (a.kind() == kind) return a;
  if (kind == Kind::kBool) return unequal(a, a.like(0));
  return a.builder->add(Op::kConvert, {kind, a.type().lanes}, a);
}

Ref to_bits(Ref a) {
  const Kind kind = a.kind() == Kind::kFloat32 ? Kind::kInt32 : Kind::kInt64;
  return a.builder->add(Op::kBitcast, {kind, a.type().lanes}, a);
}

Ref from_bits(Ref a) {
  const Kind kind = a.kind() == Kind::kInt32 ? Kind::kFloat32 : Kind::kFloat64;
  return a.builder->add(Op::kBitcast, {kind, a.type().lanes}, a);
}

Ref library(Library function, Ref a, Ref b) {
  return a.builder->add(Op::kLibrary, a.type(), a, b, {}, static_cast<int64_t>(function));
}

}  // namespace lamina::internal::ir
