#include "lamina/compiler/ir/walks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lamina/core/types/symbols.h"

namespace lamina::internal::ir {
namespace {

// A value that takes more instructions than this is kept for the later walks of its row.
constexpr int kDearestRepeat = 8;
// In instructions: a division or a root, and counting one iteration of a loop.
constexpr double kSlowInstruction = 8;
constexpr double kLoopOverhead = 3;
// Up to this size, a body works on two vectors at once, which hides their latency.
constexpr size_t kLargestDoubledBody = 600;

bool uses_access(Op op) {
  return op == Op::kPosition || op == Op::kRead || op == Op::kWrite || op == Op::kAccumulate;
}

bool is_slow(Op op) { return op == Op::kDiv || op == Op::kSqrt || op == Op::kLibrary; }

class WalkPlanner {
 public:
  WalkPlanner(const Nest& nest, const Function& body, int row_axis)
      : nest_(nest),
        body_(body),
        axes_(static_cast<int>(nest.extents.size())),
        row_axis_(row_axis) {}

  Walks run(Target target) && {
    out_.notes.resize(body_.size());
    if (axes_ > 0) {
      analyse();
      out_.lanes = choose_lanes(target);
      out_.scratch_bytes = fill_walks();
    }
    return std::move(out_);
  }

  Estimate estimate(Target target) {
    out_.notes.resize(body_.size());
    if (axes_ > 0) {
      analyse();
      out_.lanes = choose_lanes(target);
      fill_walks();
    }
    const auto time_of = [&](size_t i) { return is_slow(body_[i].op) ? kSlowInstruction : 1.0; };
    const double rows = hinted_count(subshape(nest_.extents, 0, row_axis_));
    Estimate total;
    for (size_t i = 0; i < body_.size(); ++i) {
      const Op op = body_[i].op;
      if (op == Op::kConstant || op == Op::kVariable || op == Op::kGet || op == Op::kSet ||
          out_.notes[i].level == Level::kPerPoint)
        continue;
      total.size += 1;
      total.time += time_of(i) * (out_.notes[i].level == Level::kPerRow ? rows : 1);
    }
    if (axes_ == 0) return total;
    const double lanes = out_.lanes;
    const double vectors = hinted_count(subshape(nest_.extents, 0, axes_ - 1)) *
                           std::ceil(hinted_count({nest_.extents.back()}) / lanes);
    const double registers = std::ceil(lanes * bytes_of(out_.flag_kind) / target.vector_bytes);
    const double versions = nest_.boxes.empty() ? 1 : 2;
    for (const std::vector<size_t>& walk : out_.steps) {
      total.time += kLoopOverhead * vectors;
      for (const size_t i : walk) {
        const double copies = is_scattered(i) ? 2 * lanes - 1 : registers;
        total.size += copies * versions;
        total.time += copies * time_of(i) * vectors;
        if (out_.notes[i].has_total) total.time += 2 * std::log2(2 * lanes) * rows;
      }
    }
    return total;
  }

 private:
  using Level = Walks::Level;
  using Note = Walks::Note;

  const Access& access_of(const Instruction& instruction) const {
    return nest_.accesses[instruction.immediate];
  }

  Level level_of(const Access& access) const {
    for (int axis = axes_; axis-- > 0;) {
      if (!identical(access.strides[axis], 0))
        return axis >= row_axis_ ? Level::kPerPoint : Level::kPerRow;
    }
    return Level::kOnce;
  }

  // Without rows to reduce, every box is tested at each point, where peeling can remove the test.
  Level level_of(const Box& box) const {
    for (int axis = row_axis_; axis < axes_; ++axis) {
      if (nest_.restricts(box, axis)) return Level::kPerPoint;
    }
    return nest_.row_axis == kNone ? Level::kPerPoint : Level::kPerRow;
  }

  // Whether it moves its elements in or out of a vector one by one.
  bool is_scattered(size_t i) const {
    const Instruction& instruction = body_[i];
    if (!uses_access(instruction.op) || instruction.op == Op::kPosition || out_.notes[i].has_total)
      return false;
    const SymInt stride = access_of(instruction).strides.back();
    return out_.notes[instruction.operands[0]].level == Level::kPerPoint ||
           !(identical(stride, 1) || (identical(stride, 0) && instruction.op == Op::kRead));
  }

  bool has_total(size_t i) const {
    const Instruction& instruction = body_[i];
    if (instruction.op != Op::kAccumulate) return instruction.op == Op::kReduce;
    return !access_of(instruction).per_row &&
           level_of(access_of(instruction)) != Level::kPerPoint &&
           out_.notes[instruction.operands[0]].level != Level::kPerPoint;
  }

  void analyse() {
    for (size_t i = 0; i < body_.size(); ++i) {
      const Instruction& instruction = body_[i];
      Note& note = out_.notes[i];
      if (uses_access(instruction.op)) note.level = level_of(access_of(instruction));
      if (instruction.op == Op::kInside) note.level = level_of(nest_.boxes[instruction.immediate]);
      for (const int operand : instruction.operands) {
        if (operand == kNone) continue;
        const bool reduced = body_[operand].op == Op::kReduce;
        note.level = std::max(note.level, reduced ? Level::kPerRow : out_.notes[operand].level);
        note.walk = std::max(note.walk, out_.notes[operand].walk + (reduced ? 1 : 0));
      }
      if (has_effect(instruction.op)) note.level = std::max(note.level, Level::kPerRow);
      if (instruction.op == Op::kReduce ||
          (instruction.op == Op::kAccumulate && !access_of(instruction).per_row)) {
        note.level = Level::kPerPoint;
      }
      note.has_total = has_total(i);
      out_.steps.resize(std::max<size_t>(out_.steps.size(), note.walk + 1));
    }
  }

  int choose_lanes(Target target) {
    int narrow = 0;
    int64_t whole = 0;
    int64_t by_lane = 0;
    for (size_t i = 0; i < body_.size(); ++i) {
      const Instruction& instruction = body_[i];
      if (out_.notes[i].level != Level::kPerPoint) continue;
      const Kind kind = instruction.type.kind;
      if (is_float(kind)) narrow += kind == Kind::kFloat32 ? 2 : -1;
      (is_scattered(i) ? by_lane : whole) += is_slow(instruction.op) ? kDearestRepeat : 1;
    }
    out_.flag_kind = narrow > 0 ? Kind::kInt32 : Kind::kInt64;
    // Moving elements in and out of lanes would take longer than vectors save.
    if (whole < 2 * by_lane) return 1;
    int64_t lanes = target.vector_bytes / bytes_of(out_.flag_kind);
    if (by_lane == 0 && body_.size() <= kLargestDoubledBody && nest_.boxes.empty() &&
        !nest_.extents.back().is_symbolic())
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
  SymInt fill_walks() {
    const auto per_point = [&](int i) {
      return i != kNone && out_.notes[i].level == Level::kPerPoint && body_[i].op != Op::kReduce;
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
    for (int walk = 0; walk < std::ssize(out_.steps); ++walk) {
      std::vector<bool> needed(body_.size());
      for (size_t i = body_.size(); i-- > 0;) {
        Note& note = out_.notes[i];
        const bool root = has_effect(body_[i].op) || body_[i].op == Op::kReduce;
        if (!needed[i] && !(root && note.level == Level::kPerPoint && note.walk == walk)) continue;
        out_.steps[walk].push_back(i);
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
      std::reverse(out_.steps[walk].begin(), out_.steps[walk].end());
    }
    return bytes;
  }

  const Nest& nest_;
  const Function& body_;
  const int axes_;
  const int row_axis_;
  Walks out_;
};

}  // namespace

Walks plan_walks(const Nest& nest, const Function& body, int row_axis, Target target) {
  return WalkPlanner(nest, body, row_axis).run(target);
}

Estimate estimate(const Nest& nest, Target target) {
  const int last = std::max(static_cast<int>(nest.extents.size()) - 1, 0);
  return WalkPlanner(nest, nest.body, nest.row_axis != kNone ? nest.row_axis : last)
      .estimate(target);
}

}  // namespace lamina::internal::ir
