#include "lamina/compiler/fusion/column_sets.h"

#include <cstring>

#include "lamina/core/dense.h"

namespace lamina::internal::fusion {
namespace {

using ir::kNone;
using ir::Op;
using ir::Ref;

// The numbers of the first two sets.
constexpr int kNoColumn = 0;
constexpr int kAllColumns = 1;

int64_t bits_at(const Tensor& constant, ir::Kind kind, int64_t offset) {
  int64_t bits = 0;
  std::memcpy(&bits, as_dense(constant)->bytes() + offset * bytes_of(kind), bytes_of(kind));
  return kind == ir::Kind::kBool ? static_cast<int64_t>(bits != 0) : bits;
}

}  // namespace

bool has_access(Op op) { return op == Op::kPosition || op == Op::kRead || op == Op::kWrite; }

ColumnSets::ColumnSets(const FusedKernel& kernel, const std::vector<Zeros>& zeros,
                       ir::Target target)
    : kernel_(kernel),
      body_(kernel.nest.body),
      count_(kernel.nest.extents.back()),
      folder_(target),
      varies_(body_.size()),
      known_(body_.size()),
      set_of_(body_.size()) {
  intern(Set(count_, false));
  intern(Set(count_, true));
  for (int id = 0; id < std::ssize(body_); ++id) {
    const auto& [op, type, operands, immediate] = body_[id];
    varies_[id] = std::ranges::any_of(operands, [&](int x) { return varies(x); }) ||
                  (has_access(op) && !identical(kernel.nest.accesses[immediate].strides.back(), 0));
    if (varies_[id] && !has_effect(op)) evaluate(id);
    set_of_[id] = nonzero_columns(id, zeros[id]);
  }
}

bool ColumnSets::meets(int set, int64_t first, int64_t last) const {
  return std::find(sets_[set].begin() + first, sets_[set].begin() + last, true) !=
         sets_[set].begin() + last;
}

int ColumnSets::intern(Set set) {
  const auto [found, added] = numbers_.try_emplace(set, sets_.size());
  if (added) sets_.push_back(std::move(set));
  return found->second;
}

// The columns that are in both sets, or else in either.
int ColumnSets::combined(int a, int b, bool both) {
  if (a > b) std::swap(a, b);
  if (a == b || a <= kAllColumns) return both == (a == kAllColumns) ? b : a;
  const auto [found, added] = combinations_.try_emplace({a, b, both});
  if (!added) return found->second;
  Set set(count_);
  for (int64_t c = 0; c < count_; ++c)
    set[c] = both ? sets_[a][c] && sets_[b][c] : sets_[a][c] || sets_[b][c];
  return found->second = intern(std::move(set));
}

// Absent if it differs between the examples of the batch.
std::optional<int64_t> ColumnSets::constant_at(const ir::Access& access, ir::Kind kind,
                                               int64_t offset) {
  const ir::Nest& nest = kernel_.nest;
  const Tensor& constant = kernel_.constants[nest.arguments[access.pointer].id];
  const int64_t bits = bits_at(constant, kind, offset);
  const int64_t step = nest.extents.size() > 1 ? access.strides[0] : SymInt(0);
  for (int64_t i = 1; step != 0 && i < nest.extents[0]; ++i) {
    if (bits_at(constant, kind, offset + i * step) != bits) return std::nullopt;
  }
  return folder_.constant_bits({kind}, bits).bits();
}

void ColumnSets::evaluate(int id) {
  const ir::Nest& nest = kernel_.nest;
  const auto& [op, type, operands, immediate] = body_[id];
  for (const int x : operands) {
    if (x != kNone && body_[x].op != Op::kConstant && known_[x].empty()) return;
  }
  const ir::Access* access = has_access(op) ? &nest.accesses[immediate] : nullptr;
  if (access != nullptr &&
      (has_symbols(access->strides) ||
       (op == Op::kRead ? nest.arguments[access->pointer].role != ir::Argument::kConstant
                        : nest.extents.size() > 1 && access->strides[0] != 0)))
    return;
  std::vector<int64_t> values;
  for (int64_t c = 0; c < count_; ++c) {
    Ref x[3];
    for (int k = 0; k < 3 && operands[k] != kNone; ++k) {
      const ir::Instruction& operand = body_[operands[k]];
      x[k] = folder_.constant_bits(
          operand.type, operand.op == Op::kConstant ? operand.immediate : known_[operands[k]][c]);
    }
    std::optional<int64_t> bits;
    if (access == nullptr) {
      bits = folder_.add(op, type, x[0], x[1], x[2], immediate).bits();
    } else if (bits = c * access->strides.back(); op == Op::kRead) {
      bits = constant_at(*access, type.kind, *bits + x[0].bits().value());
    }
    if (!bits) return;
    values.push_back(*bits);
  }
  known_[id] = std::move(values);
}

int ColumnSets::nonzero_columns(int id, Zeros zeros) {
  const auto& [op, type, operands, immediate] = body_[id];
  const auto [a, b, c] = operands;
  if (!is_float(type.kind)) return kAllColumns;
  // A derivative's -0 counts as a zero too.
  const auto is_zero = [&, kind = type.kind](int64_t bits) {
    return bits == 0 ||
           (zeros != Zeros::kNone && folder_.constant_bits({kind}, bits).number() == 0);
  };
  if (op == Op::kConstant) return immediate == 0 ? kNoColumn : kAllColumns;
  if (!varies_[id]) return kAllColumns;
  if (!known_[id].empty()) {
    Set set;
    for (const int64_t bits : known_[id]) set.push_back(!is_zero(bits));
    return intern(std::move(set));
  }
  const auto either = [&](int x, int y) { return combined(x, y, /*both=*/false); };
  if (op == Op::kSelect || op == Op::kRare) return either(set_of_[b], set_of_[c]);
  if (op == Op::kConvert) return set_of_[a];
  if (zeros == Zeros::kNone) return kAllColumns;
  const auto factor = [&](int x, int other) {
    const std::optional<double> number =
        body_[other].op == Op::kConstant
            ? folder_.constant_bits(body_[other].type, body_[other].immediate).number()
            : std::nullopt;
    const bool wins = zeros == Zeros::kOfProducts || (number && std::isfinite(*number));
    return wins && varies_[x] ? set_of_[x] : kAllColumns;
  };
  switch (op) {
    case Op::kNeg:
      return set_of_[a];
    case Op::kAdd:
    case Op::kSub:
      return either(set_of_[a], set_of_[b]);
    case Op::kDiv:
      return zeros == Zeros::kOfProducts ? set_of_[a] : kAllColumns;
    case Op::kChain:
    case Op::kChainAdd:
      return either(set_of_[a], c == kNone ? kNoColumn : set_of_[c]);
    case Op::kMul:
    case Op::kFma:
    case Op::kScale:
    case Op::kScaleAdd:
      return either(combined(factor(a, b), factor(b, a), /*both=*/true),
                    c == kNone ? kNoColumn : set_of_[c]);
    default:
      return kAllColumns;
  }
}

}  // namespace lamina::internal::fusion
