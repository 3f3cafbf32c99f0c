#include "lamina/compiler/code/lower.h"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "lamina/compiler/code/shortcuts.h"

namespace lamina::internal::ir {
namespace {

// A value that takes more instructions than this is kept for the later walks of its row.
constexpr int kDearestRepeat = 8;
// Up to this size, a body works on two vectors at once, which hides their latency.
constexpr size_t kLargestDoubledBody = 2000;

bool uses_access(Op op) {
  return op == Op::kPosition || op == Op::kRead || op == Op::kWrite || op == Op::kAccumulate;
}

bool is_slow(Op op) { return op == Op::kDiv || op == Op::kSqrt || op == Op::kLibrary; }

Ref identity_of(Builder& builder, Combine how, Type type) {
  if (how == Combine::kSum || how == Combine::kProduct || type.kind == Kind::kBool) {
    return builder.constant(type, how == Combine::kProduct || how == Combine::kMinimum ? 1 : 0);
  }
  const bool lowest = how == Combine::kMaximum;
  if (is_float(type.kind)) return builder.constant(type, lowest ? -HUGE_VAL : HUGE_VAL);
  const int64_t largest = type.kind == Kind::kInt32 ? INT32_MAX : INT64_MAX;
  return builder.constant_bits(type, lowest ? -largest - 1 : largest);
}

Ref lane_of(Ref value, int lane) {
  if (value.type().lanes == 1) return value;
  return value.builder->add(Op::kExtract, {value.kind()}, value, {}, {}, lane);
}

Ref across_lanes(Combine how, Ref value) {
  for (int lanes = value.type().lanes / 2; lanes > 0; lanes /= 2) {
    const auto half = [&](int which) {
      return value.builder->add(lanes == 1 ? Op::kExtract : Op::kHalf, {value.kind(), lanes}, value,
                                {}, {}, which);
    };
    const Ref first = half(0);
    value = combine(how, first, half(1));
  }
  return value;
}

class Lowering {
 public:
  Lowering(Nest& nest, Target target, bool fast)
      : nest_(nest),
        body_(without_special_cases(nest.body, target, fast)),
        out_(target),
        axes_(static_cast<int>(nest.extents.size())),
        row_axis_(nest.row_axis != kNone ? nest.row_axis : std::max(axes_ - 1, 0)),
        notes_(body_.size()),
        values_(body_.size()),
        counters_(axes_) {}

  Lowered run() {
    Lowered result;
    for (const Instruction& instruction : body_) {
      if (instruction.op == Op::kCheck) statuses_ |= static_cast<int32_t>(instruction.immediate);
    }
    result.statuses = statuses_;
    status_ = out_.variable(out_.constant({Kind::kInt32}, 0));
    if (axes_ == 0) {
      emit_line();
    } else {
      analyse();
      result.lanes = choose_lanes();
      result.scratch_bytes = plan_walks();
      emit_rows(result.lanes);
    }
    out_.add(Op::kReturn, {}, out_.get(status_));
    result.function = without_dead_code(out_.function());
    return result;
  }

 private:
  enum Level : uint8_t { kOnce, kPerRow, kPerPoint };
  struct Note {
    Level level = kOnce;
    // The walk in which it can first be had. A value per row is computed before that walk.
    int walk = 0;
    // For a reduction, and an accumulation that stays at one place for a row.
    Ref total;
    // For a value that is kept: the walk that computes it, and its first byte in scratch memory.
    int kept_by = kNone;
    SymInt kept_at = 0;
  };

  // ---- Planning.

  const Access& access_of(const Instruction& instruction) const {
    return nest_.accesses[instruction.immediate];
  }

  Level level_of(const Access& access) const {
    for (int axis = axes_; axis-- > 0;) {
      if (!identical(access.strides[axis], 0)) return axis >= row_axis_ ? kPerPoint : kPerRow;
    }
    return kOnce;
  }

  // Whether a row is combined in registers.
  bool has_total(size_t i) const {
    const Instruction& instruction = body_[i];
    if (instruction.op != Op::kAccumulate) return instruction.op == Op::kReduce;
    return !access_of(instruction).per_row && level_of(access_of(instruction)) != kPerPoint &&
           notes_[instruction.operands[0]].level != kPerPoint;
  }

  void analyse() {
    for (size_t i = 0; i < body_.size(); ++i) {
      const Instruction& instruction = body_[i];
      Note& note = notes_[i];
      if (uses_access(instruction.op)) note.level = level_of(access_of(instruction));
      for (const int operand : instruction.operands) {
        if (operand == kNone) continue;
        const bool reduced = body_[operand].op == Op::kReduce;
        note.level = std::max(note.level, reduced ? kPerRow : notes_[operand].level);
        note.walk = std::max(note.walk, notes_[operand].walk + (reduced ? 1 : 0));
      }
      if (has_effect(instruction.op)) note.level = std::max(note.level, kPerRow);
      if (instruction.op == Op::kReduce ||
          (instruction.op == Op::kAccumulate && !access_of(instruction).per_row)) {
        note.level = kPerPoint;
      }
      walks_.resize(std::max<size_t>(walks_.size(), note.walk + 1));
    }
  }

  int choose_lanes() {
    int narrow = 0;
    int64_t whole = 0;
    int64_t by_lane = 0;
    for (size_t i = 0; i < body_.size(); ++i) {
      const Instruction& instruction = body_[i];
      if (notes_[i].level != kPerPoint) continue;
      const Kind kind = instruction.type.kind;
      if (is_float(kind)) narrow += kind == Kind::kFloat32 ? 2 : -1;
      const bool scattered = uses_access(instruction.op) && instruction.op != Op::kPosition &&
                             !has_total(i) &&
                             (!identical(access_of(instruction).strides.back(), 1) ||
                              notes_[instruction.operands[0]].level == kPerPoint);
      (scattered ? by_lane : whole) += is_slow(instruction.op) ? kDearestRepeat : 1;
    }
    flag_kind_ = narrow > 0 ? Kind::kInt32 : Kind::kInt64;
    // Moving elements in and out of lanes would take longer than vectors save.
    if (whole < 2 * by_lane) return 1;
    int64_t lanes = out_.target().vector_bytes / bytes_of(flag_kind_);
    if (by_lane == 0 && body_.size() <= kLargestDoubledBody && !nest_.extents.back().is_symbolic())
      lanes *= 2;
    if (const SymInt extent = nest_.extents.back(); !extent.is_symbolic()) {
      // A vector that is moved back repeats work.
      while (lanes > extent ||
             (lanes > 2 && (extent + lanes - 1) / lanes * lanes > extent * 3 / 2)) {
        lanes /= 2;
      }
    }
    return static_cast<int>(std::max<int64_t>(lanes, 1));
  }

  // Finds what each walk computes. Returns the bytes that it keeps.
  SymInt plan_walks() {
    const auto per_point = [&](int i) {
      return i != kNone && notes_[i].level == kPerPoint && body_[i].op != Op::kReduce;
    };
    std::vector<int> cost(body_.size(), 1);
    for (size_t i = 0; i < body_.size(); ++i) {
      if (is_slow(body_[i].op)) cost[i] += kDearestRepeat;
      for (const int operand : body_[i].operands) {
        if (per_point(operand)) cost[i] = std::min(cost[i] + cost[operand], kDearestRepeat + 1);
      }
    }
    const SymInt points = product(subshape(nest_.extents, row_axis_, axes_));
    SymInt bytes = 0;
    std::vector<int> computed_by(body_.size(), kNone);
    for (int walk = 0; walk < std::ssize(walks_); ++walk) {
      std::vector<bool> needed(body_.size());
      for (size_t i = body_.size(); i-- > 0;) {
        Note& note = notes_[i];
        const bool root = has_effect(body_[i].op) || body_[i].op == Op::kReduce;
        if (!needed[i] && !(root && note.level == kPerPoint && note.walk == walk)) continue;
        walks_[walk].push_back(i);
        if (computed_by[i] == kNone) {
          computed_by[i] = walk;
        } else if (cost[i] > kDearestRepeat && note.kept_by == kNone) {
          note.kept_by = computed_by[i];
          note.kept_at = bytes;
          bytes += floordiv(points + 63, 64) * 64 * bytes_of(body_[i].type.kind);
        }
        if (note.kept_by != kNone) continue;
        for (const int operand : body_[i].operands) {
          if (per_point(operand)) needed[operand] = true;
        }
      }
      std::reverse(walks_[walk].begin(), walks_[walk].end());
    }
    return bytes;
  }

  // ---- Loops.

  std::pair<Ref, Ref> bounds(int axis) {
    if (axis > 0 || nest_.row_axis == 0) return {out_.integer(0), size(nest_.extents[axis])};
    const Ref begin = out_.parameter(Parameter::kBegin);
    return {begin, out_.parameter(Parameter::kEnd)};
  }

  void open_loops(int first, int last) {
    for (int axis = first; axis < last; ++axis) {
      const auto [begin, end] = bounds(axis);
      counters_[axis] = out_.loop(begin, end);
    }
  }

  void close_loops(int count) {
    for (int i = 0; i < count; ++i) out_.end();
  }

  void emit_level(Level level, int walk) {
    for (size_t i = 0; i < body_.size(); ++i) {
      if (notes_[i].level == level && notes_[i].walk == walk) emit(i);
    }
  }

  void emit_line() {
    for (size_t i = 0; i < body_.size(); ++i) {
      const int lanes = repeated_writes(i);
      if (lanes == 1) {
        emit(i);
        continue;
      }
      const Ref value = values_[body_[i].operands[1]];
      place_of(body_[i]).touch(Op::kStore, {}, 0,
                               out_.add(Op::kSplat, {value.kind(), lanes}, value));
      for (int left = lanes; left > 0; ++i) {
        body_[i].op == Op::kWrite ? static_cast<void>(--left) : emit(i);
      }
      --i;
    }
  }

  // A sparse result has runs of one value. This is how many writes from here on, up to a vector of
  // them, can be one.
  int repeated_writes(size_t first) const {
    const Instruction& write = body_[first];
    if (write.op != Op::kWrite || body_[write.operands[0]].op != Op::kConstant) return 1;
    const int most = out_.target().vector_bytes / std::max(bytes_of(write.type.kind), 4);
    unsigned count = 0;
    for (size_t i = first; i < body_.size() && std::cmp_less(count, most); ++i) {
      const Instruction& next = body_[i];
      if (next.op == Op::kConstant) continue;
      if (next.op != Op::kWrite || next.immediate != write.immediate ||
          next.operands[1] != write.operands[1] || body_[next.operands[0]].op != Op::kConstant ||
          body_[next.operands[0]].immediate != body_[write.operands[0]].immediate + count) {
        break;
      }
      ++count;
    }
    return static_cast<int>(std::bit_floor(count));
  }

  void emit_rows(int lanes) {
    for (size_t i = 0; i < nest_.arguments.size(); ++i) {
      const Argument::Role role = nest_.arguments[i].role;
      const bool is_address = role != Argument::kSize && role != Argument::kPieceStride;
      out_.add(Op::kArgument, {is_address ? Kind::kPointer : Kind::kInt64}, {}, {}, {},
               static_cast<int64_t>(i));
    }
    emit_level(kOnce, 0);
    if (!nest_.extents.back().is_symbolic() || lanes == 1) return emit_rows_with(lanes);
    out_.branch(size(nest_.extents.back()) >= lanes);
    emit_rows_with(lanes);
    out_.otherwise();
    emit_rows_with(1);
    out_.end();
  }

  void emit_rows_with(int lanes) {
    flags_ = out_.variable(out_.constant({flag_kind_, lanes}, 0));
    open_loops(0, row_axis_);
    for (int walk = 0; walk < std::ssize(walks_); ++walk) {
      emit_level(kPerRow, walk);
      if (!walks_[walk].empty()) emit_walk(walk, lanes);
    }
    close_loops(row_axis_);
    Ref status = out_.get(status_);
    const Ref flags = out_.get(flags_);
    for (const int bit : {kFailed, kInexact}) {
      if ((statuses_ & bit) == 0) continue;
      status = status | convert(across_lanes(Combine::kMaximum, flags & bit), Kind::kInt32);
    }
    const bool used =
        std::any_of(out_.function().begin(), out_.function().end(),
                    [&](const auto& i) { return i.op == Op::kSet && i.operands[0] == flags_.id; });
    if (used) out_.set(status_, status);
  }

  static Combine combine_of(const Instruction& instruction) {
    return instruction.op == Op::kReduce ? static_cast<Combine>(instruction.immediate)
                                         : Combine::kSum;
  }

  void emit_walk(int walk, int lanes) {
    for (const size_t i : walks_[walk]) {
      if (!has_total(i)) continue;
      const Kind kind = body_[body_[i].operands[body_[i].op == Op::kReduce ? 0 : 1]].type.kind;
      notes_[i].total = out_.variable(identity_of(out_, combine_of(body_[i]), {kind, lanes}));
    }
    open_loops(row_axis_, axes_ - 1);
    const auto [begin, end] = bounds(axes_ - 1);
    const Ref counter = out_.loop(begin, end, lanes);
    lanes_ = lanes;
    counters_.back() = counter;
    if (const SymInt extent = nest_.extents.back();
        lanes > 1 && (extent.is_symbolic() || extent % lanes != 0)) {
      counters_.back() = minimum(counter, end - lanes);
      fresh_ = lane_numbers(flag_kind_) >= vector(convert(counter - counters_.back(), flag_kind_));
    }
    for (const size_t i : walks_[walk]) {
      const Note& note = notes_[i];
      if (note.kept_by == kNone || note.kept_by == walk) emit(i);
      if (note.kept_by != kNone) exchange_with_scratch(i, note.kept_by == walk);
    }
    lanes_ = 1;
    fresh_ = {};
    close_loops(axes_ - row_axis_);
    for (const size_t i : walks_[walk]) {
      if (!has_total(i)) continue;
      values_[i] = across_lanes(combine_of(body_[i]), out_.get(notes_[i].total));
      if (body_[i].op == Op::kAccumulate) store(body_[i], values_[i]);
    }
  }

  // ---- Instructions.

  Ref size(SymInt value) { return nest_.size(out_, value); }

  Ref vector(Ref value) {
    if (value.type().lanes == lanes_) return value;
    return out_.add(Op::kSplat, {value.kind(), lanes_}, value);
  }

  Ref lane_numbers(Kind kind) {
    return lanes_ == 1 ? out_.constant({kind}, 0) : out_.add(Op::kLanes, {kind, lanes_});
  }

  // With the lanes that an earlier vector has covered left out.
  Ref once(Combine how, Ref value) {
    value = vector(value);
    return fresh_ ? select(fresh_, value, identity_of(out_, how, value.type())) : value;
  }

  // Where the first lane is.
  Ref position(const Shape& strides) {
    Ref sum = out_.integer(0);
    for (int axis = 0; axis < axes_; ++axis) {
      if (!identical(strides[axis], 0)) sum = sum + counters_[axis] * size(strides[axis]);
    }
    return sum;
  }

  void exchange_with_scratch(size_t i, bool writing) {
    Shape strides(axes_, 0);
    SymInt stride = 1;
    for (int axis = axes_; axis-- > row_axis_; stride *= nest_.extents[axis])
      strides[axis] = stride;
    const Kind kind = body_[i].type.kind;
    const Ref offset = position(strides) + size(floordiv(notes_[i].kept_at, bytes_of(kind)));
    const Ref scratch = out_.parameter(Parameter::kScratch);
    if (writing) {
      out_.add(Op::kStore, {}, scratch, offset, vector(values_[i]));
    } else {
      values_[i] = out_.add(Op::kReload, {kind, lanes_}, scratch, offset);
    }
  }

  // The elements that the lanes of one read or write touch.
  struct Place {
    Ref pointer;
    Ref first;
    Ref offsets;
    Ref stride;

    bool is_uniform() const { return offsets.type().lanes == 1 && stride.bits() == 0; }
    bool is_run() const { return offsets.type().lanes == 1 && stride.bits() == 1; }

    Ref touch(Op op, Type type, int lane, Ref value = {}) const {
      Ref variable = first;
      int64_t fixed = 0;
      for (const Ref part : {stride * lane, lane_of(offsets, lane)}) {
        if (const std::optional<int64_t> known = part.bits()) {
          fixed += *known;
        } else {
          variable = variable + part;
        }
      }
      return first.builder->add(op, type, pointer, variable, value, fixed);
    }
  };

  Place place_of(const Instruction& instruction) {
    const Access& access = access_of(instruction);
    return {out_.add(Op::kArgument, {Kind::kPointer}, {}, {}, {}, access.pointer),
            position(access.strides), values_[instruction.operands[0]],
            size(lanes_ == 1 ? SymInt(0) : access.strides.back())};
  }

  Ref load(const Instruction& instruction) {
    const Place place = place_of(instruction);
    const Kind kind = instruction.type.kind;
    const Ref mask =
        instruction.operands[1] == kNone ? Ref() : vector(values_[instruction.operands[1]]);
    if (place.is_run()) return place.touch(Op::kLoad, {kind, lanes_}, 0, mask);
    const auto element = [&](int lane) {
      return place.touch(Op::kLoad, {kind}, lane, mask ? lane_of(mask, lane) : mask);
    };
    Ref value = element(0);
    for (int lane = 1; lane < lanes_ && (mask || !place.is_uniform()); ++lane) {
      value = vector(value);
      value = out_.add(Op::kInsert, value.type(), value, element(lane), {}, lane);
    }
    return value;
  }

  void store(const Instruction& instruction, Ref value) {
    const Place place = place_of(instruction);
    const bool adds = instruction.op == Op::kAccumulate;
    value = adds ? once(Combine::kSum, value) : vector(value);
    for (int lane = 0; lane < (place.is_run() ? 1 : lanes_); ++lane) {
      Ref part = place.is_run() ? value : lane_of(value, lane);
      if (adds) part = place.touch(Op::kReload, part.type(), lane) + part;
      place.touch(Op::kStore, {}, lane, part);
    }
  }

  void check(Ref condition, int64_t status) {
    if (condition.bits() == 0) return;
    if (axes_ == 0) condition = across_lanes(Combine::kMaximum, condition);
    const Ref variable = condition.type().lanes == 1 ? status_ : flags_;
    const Ref before = out_.get(variable);
    out_.set(variable, before | select(condition, before.like_bits(status), before.like(0)));
  }

  void emit(size_t i) {
    const Instruction& instruction = body_[i];
    Ref x[3];
    int lanes = 1;
    for (int k = 0; k < 3 && instruction.operands[k] != kNone; ++k) {
      x[k] = values_[instruction.operands[k]];
      lanes = std::max(lanes, x[k].type().lanes);
    }
    const Op op = instruction.op;
    if (has_total(i) && axes_ > 0) {
      const Combine how = combine_of(instruction);
      const Ref total = notes_[i].total;
      const Ref part = once(how, x[op == Op::kReduce ? 0 : 1]);
      out_.set(total, combine(how, out_.get(total), part));
    } else if (op == Op::kPosition) {
      const Shape& strides = access_of(instruction).strides;
      const Kind kind = instruction.type.kind;
      values_[i] = convert(position(strides), kind);
      if (lanes_ > 1 && !identical(strides.back(), 0)) {
        values_[i] =
            vector(values_[i]) + lane_numbers(kind) * vector(convert(size(strides.back()), kind));
      }
    } else if (op == Op::kRead) {
      values_[i] = load(instruction);
    } else if (op == Op::kWrite || op == Op::kAccumulate) {
      store(instruction, x[1]);
    } else if (op == Op::kCheck) {
      check(x[0], instruction.immediate);
    } else {
      for (int k = 0; k < 3 && lanes > 1 && axes_ > 0 && x[k]; ++k) x[k] = vector(x[k]);
      const Type type = axes_ > 0 ? Type{instruction.type.kind, lanes} : instruction.type;
      values_[i] = out_.add(op, type, x[0], x[1], x[2], instruction.immediate);
      // Values that are of no use could keep a loop going for ever.
      if (op == Op::kBreakIf) out_.add(op, {}, convert(out_.get(status_), Kind::kBool));
    }
  }

  Nest& nest_;
  const Function body_;
  Builder out_;
  const int axes_;
  const int row_axis_;
  std::vector<Note> notes_;
  // The instructions that each walk runs at every point.
  std::vector<std::vector<size_t>> walks_;
  int32_t statuses_ = 0;
  // The integers that are as wide as most of the floats.
  Kind flag_kind_ = Kind::kInt64;

  // What each instruction of the body has become in the code that is being written.
  std::vector<Ref> values_;
  std::vector<Ref> counters_;
  int lanes_ = 1;
  // If the vector may have been moved back: the lanes that no earlier one has covered.
  Ref fresh_;
  // Variables: the Status, and a vector of them.
  Ref status_;
  Ref flags_;
};

}  // namespace

Lowered lower(Nest& nest, Target target, bool fast) { return Lowering(nest, target, fast).run(); }

}  // namespace lamina::internal::ir
