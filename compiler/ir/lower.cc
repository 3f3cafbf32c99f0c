#include "lamina/compiler/ir/lower.h"

#include <bit>
#include <cmath>
#include <utility>

#include "lamina/compiler/ir/boxes.h"
#include "lamina/compiler/ir/shortcuts.h"
#include "lamina/compiler/ir/verify.h"
#include "lamina/compiler/ir/walks.h"

namespace lamina::internal::ir {
namespace {

Ref identity_of(Builder& builder, Combine how, Type type) {
  if (how == Combine::kSum || how == Combine::kProduct || type.kind == Kind::kBool) {
    return builder.constant(type, how == Combine::kProduct || how == Combine::kMinimum ? 1 : 0);
  }
  const bool lowest = how == Combine::kMaximum;
  if (is_float(type.kind)) return builder.constant(type, lowest ? -HUGE_VAL : HUGE_VAL);
  const int64_t largest = type.kind == Kind::kInt32 ? INT32_MAX : INT64_MAX;
  return builder.constant_bits(type, lowest ? -largest - 1 : largest);
}

class Lowering {
 public:
  Lowering(Nest& nest, Target target, bool fast)
      : nest_(nest),
        body_(without_special_cases(nest.body, target, fast, !nest.extents.empty())),
        out_(target),
        axes_(static_cast<int>(nest.extents.size())),
        row_axis_(nest.row_axis != kNone ? nest.row_axis : std::max(axes_ - 1, 0)),
        walks_(plan_walks(nest, body_, row_axis_, target)),
        values_(body_.size()),
        totals_(body_.size()),
        counters_(axes_) {}

  Lowered run() {
    Lowered result;
    for (const Instruction& instruction : body_) {
      if (instruction.op == Op::kCheck) statuses_ |= static_cast<int32_t>(instruction.immediate);
    }
    result.statuses = statuses_;
    status_ = out_.variable(out_.constant({Kind::kInt32}, 0));
    result.lanes = walks_.lanes;
    result.scratch_bytes = walks_.scratch_bytes + nest_.scratch_bytes;
    axes_ == 0 ? emit_line() : emit_rows(walks_.lanes);
    out_.add(Op::kReturn, {}, out_.get(status_));
    result.function = without_dead_code(out_.function());
    verify(result.function);
    return result;
  }

 private:
  using Level = Walks::Level;

  const Access& access_of(const Instruction& instruction) const {
    return nest_.accesses[instruction.immediate];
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
      if (walks_.notes[i].level == level && walks_.notes[i].walk == walk) emit(i);
    }
  }

  void emit_line() {
    for (size_t i = 0; i < body_.size();) {
      if (const int count = repeated_writes(i); count > 1) {
        i = write_repeatedly(i, count);
      } else {
        emit(i++);
      }
    }
  }

  // Whether it writes a constant, to elements that each lane has to itself.
  bool is_constant_write(size_t i) const {
    const Instruction& write = body_[i];
    return write.op == Op::kWrite && body_[write.operands[1]].op == Op::kConstant && !overwrites_ &&
           !identical(access_of(write).strides.back(), 1);
  }

  // Makes `count` writes of one value at once, and returns the position after the last.
  size_t write_repeatedly(size_t i, int count) {
    const Ref value = values_[body_[i].operands[1]];
    const Place place = place_of(body_[i]);
    for (int lane = 0; lane < lanes_; ++lane)
      place.touch(Op::kStore, {}, lane, out_.add(Op::kSplat, {value.kind(), count}, value));
    // Only constants lie between the writes.
    for (; count > 0; ++i) {
      if (body_[i].op == Op::kWrite) {
        --count;
      } else {
        emit(i);
      }
    }
    return i;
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
    emit_level(Level::kOnce, 0);
    if (!nest_.extents.back().is_symbolic() || lanes == 1) return emit_rows_with(lanes);
    out_.branch(size(nest_.extents.back()) >= lanes);
    emit_rows_with(lanes);
    out_.otherwise();
    emit_rows_with(1);
    out_.end();
  }

  void emit_rows_with(int lanes) {
    flags_ = out_.variable(out_.constant({walks_.flag_kind, lanes}, 0));
    open_loops(0, row_axis_);
    for (int walk = 0; walk < std::ssize(walks_.steps); ++walk) {
      emit_level(Level::kPerRow, walk);
      if (!walks_.steps[walk].empty()) emit_walk(walk, lanes);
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

  // Absent if the walk tests no box, or if too few vectors would lie in the interior.
  std::optional<Interior> interior_of(int walk, int lanes) {
    std::vector<const Box*> boxes;
    for (const size_t i : walks_.steps[walk]) {
      if (body_[i].op == Op::kInside) boxes.push_back(&nest_.boxes[body_[i].immediate]);
    }
    if (!pays_to_peel(nest_, boxes, lanes)) return std::nullopt;
    return interior_of_row(nest_, out_, boxes, counters_);
  }

  void emit_points(int walk, bool in_interior) {
    for (size_t next = 0; const size_t i : walks_.steps[walk]) {
      const Walks::Note& note = walks_.notes[i];
      if (i < next) continue;
      if (const int count = is_constant_write(i) ? repeated_writes(i) : 1; count > 1) {
        next = write_repeatedly(i, count);
        continue;
      }
      if (in_interior && body_[i].op == Op::kInside) {
        values_[i] = out_.constant({Kind::kBool},
                                   holds_interior(nest_, nest_.boxes[body_[i].immediate]) ? 1 : 0);
      } else if (note.kept_by == kNone || note.kept_by == walk) {
        emit(i);
      }
      if (note.kept_by != kNone) exchange_with_scratch(i, note.kept_by == walk);
    }
  }

  void emit_walk(int walk, int lanes) {
    for (const size_t i : walks_.steps[walk]) {
      if (!walks_.notes[i].has_total) continue;
      const Kind kind = body_[body_[i].operands[body_[i].op == Op::kReduce ? 0 : 1]].type.kind;
      totals_[i] = out_.variable(identity_of(out_, combine_of(body_[i]), {kind, lanes}));
    }
    open_loops(row_axis_, axes_ - 1);
    const auto [begin, end] = bounds(axes_ - 1);
    const std::optional<Interior> interior = interior_of(walk, lanes);
    const Ref counter = out_.loop(begin, end, lanes);
    lanes_ = lanes;
    counters_.back() = counter;
    if (const SymInt extent = nest_.extents.back();
        lanes > 1 && (extent.is_symbolic() || extent % lanes != 0)) {
      counters_.back() = minimum(counter, end - lanes);
      fresh_ = lane_numbers(walks_.flag_kind) >=
               vector(convert(counter - counters_.back(), walks_.flag_kind));
    }
    if (interior) {
      const Ref first = counters_.back();
      out_.branch((first >= interior->first) & (first + lanes <= interior->last));
      emit_points(walk, /*in_interior=*/true);
      out_.otherwise();
    }
    emit_points(walk, /*in_interior=*/false);
    if (interior) out_.end();
    lanes_ = 1;
    fresh_ = {};
    close_loops(axes_ - row_axis_);
    for (const size_t i : walks_.steps[walk]) {
      if (!walks_.notes[i].has_total) continue;
      values_[i] = across_lanes(combine_of(body_[i]), out_.get(totals_[i]));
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
    const Ref offset = position(strides) + size(floordiv(walks_.notes[i].kept_at, bytes_of(kind)));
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

  Ref load(Op op, const Place& place, Kind kind, Ref mask) {
    if (mask.bits() == 0) return out_.constant({kind}, 0);
    if (mask.bits()) mask = {};
    if (place.is_run()) return place.touch(op, {kind, lanes_}, 0, mask ? vector(mask) : mask);
    const auto element = [&](int lane) {
      return place.touch(op, {kind}, lane, mask ? lane_of(mask, lane) : mask);
    };
    Ref value = element(0);
    if (place.is_uniform() && (mask.id == kNone || mask.type().lanes == 1)) return value;
    for (int lane = 1; lane < lanes_; ++lane) {
      value = vector(value);
      value = out_.add(Op::kInsert, value.type(), value, element(lane), {}, lane);
    }
    return value;
  }

  void store(const Instruction& instruction, Ref value) {
    const Place place = place_of(instruction);
    const bool adds = instruction.op == Op::kAccumulate;
    value = adds ? once(Combine::kSum, value) : vector(value);
    // The lanes that a vector has been moved back over have read outputs in place of inputs.
    if (!adds && fresh_ && overwrites_)
      value = select(fresh_, value, vector(load(Op::kReload, place, value.kind(), {})));
    for (int lane = 0; lane < (place.is_run() ? 1 : lanes_); ++lane) {
      Ref part = place.is_run() ? value : lane_of(value, lane);
      if (adds) part = place.touch(Op::kReload, part.type(), lane) + part;
      place.touch(Op::kStore, {}, lane, part);
    }
  }

  Ref inside(const Box& box) {
    Ref holds = row_is_inside(nest_, out_, box, counters_);
    if (!nest_.restricts(box, axes_ - 1)) return holds;
    holds = vector(holds);
    // How many lanes come before a bound.
    const auto lanes_before = [&](SymInt bound) {
      const Ref count = size(bound) - counters_.back();
      return vector(
          convert(minimum(maximum(count, count.like(0)), count.like(lanes_)), walks_.flag_kind));
    };
    const Ref lane = lane_numbers(walks_.flag_kind);
    if (!identical(box.first.back(), 0)) holds = holds & (lane >= lanes_before(box.first.back()));
    if (!identical(box.last.back(), nest_.extents.back()))
      holds = holds & (lane < lanes_before(box.last.back()));
    return holds;
  }

  void check(Ref condition, int64_t status) {
    if (condition.bits() == 0) return;
    if (fresh_ && overwrites_) condition = vector(condition) & fresh_;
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
    if (walks_.notes[i].has_total) {
      const Combine how = combine_of(instruction);
      const Ref total = totals_[i];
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
    } else if (op == Op::kInside) {
      values_[i] = inside(nest_.boxes[instruction.immediate]);
    } else if (op == Op::kRead && instruction.type.lanes > 1) {
      values_[i] = place_of(instruction).touch(Op::kLoad, instruction.type, 0);
    } else if (op == Op::kWrite && axes_ == 0) {
      place_of(instruction).touch(Op::kStore, {}, 0, x[1]);
    } else if (op == Op::kRead) {
      values_[i] = load(access_of(instruction).overwritten ? Op::kReload : Op::kLoad,
                        place_of(instruction), instruction.type.kind, x[1]);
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
  const Walks walks_;
  const bool overwrites_ = nest_.overwrites();
  int32_t statuses_ = 0;

  // What each instruction of the body has become in the code that is being written.
  std::vector<Ref> values_;
  // The variable of each instruction that has a total.
  std::vector<Ref> totals_;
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
