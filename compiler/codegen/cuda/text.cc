#include "lamina/compiler/codegen/cuda/text.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/device/arguments.h"
#include "lamina/compiler/codegen/cpp/text.h"
#include "lamina/compiler/ir/shortcuts.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::gpu {
namespace {

using absl::StrCat;
using ir::kNone;
using ir::Op;

// A lane takes at least this many points of a row.
constexpr int64_t kPointsPerLane = 4;
// Limits for one lane: the values kept between passes, and the instructions once unrolled.
constexpr int64_t kMostKeptValues = 48;
constexpr int64_t kMostUnrolledCode = 4000;

class NestPrinter {
 public:
  // Always the exact form, since the host would have to wait to learn that the fast one failed.
  explicit NestPrinter(const ir::Nest& nest)
      : nest_(nest),
        body_(ir::without_special_cases(nest.body, {.has_fma = true, .is_gpu = true},
                                        /*fast=*/false)),
        pieces_(ir::cpp_pieces(body_)),
        axes_(static_cast<int>(nest.extents.size())),
        row_axis_(nest.row_axis != kNone ? nest.row_axis : axes_),
        notes_(body_.size()) {}

  FusedText run() {
    analyse();
    const Shape row = subshape(nest_.extents, row_axis_, axes_);
    const bool is_fixed = !has_symbols(row);
    const int lanes = is_fixed ? lanes_for(product(row)) : 0;
    if (is_fixed) unroll_if_short((product(row) + lanes - 1) / lanes);
    print_rows();
    const size_t count = nest_.arguments.size();
    const std::string opening =
        StrCat("void* const fault = arguments.address(", count, ");\nconst int lane_count = ",
               is_fixed ? StrCat(lanes) : StrCat("arguments[", count + 1, "]"), ";\n");
    return {kernel_text("fused.cuh", StrCat("FusedArguments<", count + 2, ">"),
                        (count + 2) * sizeof(int64_t), opening + text_),
            nest_.arguments, has(Op::kCheck)};
  }

 private:
  struct Note {
    // Whether the value varies along a row. A reduction does as it accumulates, but its result does
    // not.
    bool per_point = false;
    // The first pass in which the value is available. A per-row value is computed before that pass.
    int walk = 0;
    // If later passes read the value from registers: the pass that computes it.
    int kept_from = kNone;
  };

  template <class... Parts>
  void line(const Parts&... parts) {
    absl::StrAppend(&text_, parts..., "\n");
  }

  bool has(Op op) const {
    return std::any_of(body_.begin(), body_.end(), [&](const auto& i) { return i.op == op; });
  }
  bool varies(int id) const {
    return id != kNone && notes_[id].per_point && body_[id].op != Op::kReduce;
  }
  const std::string& value(int id) const { return pieces_[id].value; }

  void analyse() {
    for (size_t i = 0; i < body_.size(); ++i) {
      const auto& [op, type, operands, immediate] = body_[i];
      Note& note = notes_[i];
      note.per_point = op == Op::kReduce;
      for (int axis = row_axis_;
           axis < axes_ && (op == Op::kPosition || op == Op::kRead || op == Op::kWrite); ++axis) {
        note.per_point |= !identical(nest_.accesses[immediate].strides[axis], 0);
      }
      for (int axis = row_axis_; axis < axes_ && op == Op::kInside; ++axis)
        note.per_point |= nest_.restricts(nest_.boxes[immediate], axis);
      for (const int operand : operands) {
        if (operand == kNone) continue;
        note.per_point |= varies(operand);
        note.walk =
            std::max(note.walk, notes_[operand].walk + (body_[operand].op == Op::kReduce ? 1 : 0));
      }
      walks_ = std::max(walks_, note.walk + 1);
    }
  }

  // The instructions of one pass over a row. Values of earlier passes are recomputed unless kept.
  std::vector<bool> needed_in(int walk) const {
    std::vector<bool> needed(body_.size());
    for (size_t i = body_.size(); i-- > 0;) {
      const Op op = body_[i].op;
      if (notes_[i].per_point && notes_[i].walk == walk && (op == Op::kReduce || has_effect(op)))
        needed[i] = true;
      if (!needed[i] || is_at_hand(i, walk)) continue;
      for (const int operand : body_[i].operands) {
        if (varies(operand)) needed[operand] = true;
      }
    }
    return needed;
  }

  bool is_at_hand(size_t i, int walk) const {
    return notes_[i].kept_from != kNone && notes_[i].kept_from < walk;
  }

  void unroll_if_short(int64_t trips) {
    if (trips == 0 || trips > kMostUnrolledCode / std::ssize(body_)) return;
    // First assume that every value is kept, to find which ones a later pass would use.
    std::vector<bool> reused(body_.size());
    for (int walk = 0; walk < walks_; ++walk) {
      const std::vector<bool> needed = needed_in(walk);
      for (size_t i = 0; i < body_.size(); ++i) {
        if (!needed[i]) continue;
        reused[i] = is_at_hand(i, walk);
        if (!reused[i] && value(static_cast<int>(i)) == StrCat("v", i)) notes_[i].kept_from = walk;
      }
    }
    const int64_t kept = std::count(reused.begin(), reused.end(), true);
    if (std::max<int64_t>(kept, 1) * trips <= kMostKeptValues) trips_ = trips;
    for (size_t i = 0; i < body_.size(); ++i) {
      if (!reused[i] || trips_ == 0) notes_[i].kept_from = kNone;
    }
  }

  std::string size(SymInt value) {
    if (!value.is_symbolic()) return StrCat(bits_of(value), "LL");
    return StrCat("arguments[", nest_.place({ir::Argument::kSize, 0, value}), "]");
  }

  std::string count_of(int first, int last) {
    std::string count = "1LL";
    for (int axis = first; axis < last; ++axis)
      absl::StrAppend(&count, " * ", size(nest_.extents[axis]));
    return count;
  }

  // Splits the variable `rest` into the counters of these axes.
  void print_counters(int first, int last) {
    for (int axis = last - 1; axis >= first; --axis) {
      line(
          "const Int c", axis, " = ",
          axis == first ? "rest" : StrCat("take_coordinate(rest, ", size(nest_.extents[axis]), ")"),
          ";");
    }
  }

  void print_rows() {
    // After a failed check, a loop's condition may be garbage and never end the loop.
    if (has(Op::kLoop)) line("if (read<Int>(fault, 0) >= 0) return;");
    line("const Int rows = ", count_of(0, row_axis_), ";");
    line("const Int points = ", count_of(row_axis_, axes_), ";");
    line("const Lanes lanes = {lane_count, 1, static_cast<int>(threadIdx.x % lane_count)};");
    line("const Int per_block = blockDim.x / lane_count;");
    line("bool failed = false;");
    line(
        "for (Int first = blockIdx.x * per_block; first < rows; first += gridDim.x * per_block) {");
    // Threads past the end repeat the last row, since all must reach each barrier.
    line("Int rest = first + threadIdx.x / lane_count;");
    line("const bool writes = rest < rows;");
    line(row_axis_ == axes_ ? "if (!writes) break;" : "if (!writes) rest = rows - 1;");
    print_counters(0, row_axis_);
    for (int walk = 0; walk < walks_; ++walk) {
      for (size_t i = 0; i < body_.size(); ++i) {
        if (!notes_[i].per_point && notes_[i].walk == walk) print(i);
      }
      print_walk(walk);
    }
    line("}");
    line("if (failed) report(fault, 0);");
  }

  void print_walk(int walk) {
    const std::vector<bool> needed = needed_in(walk);
    if (std::count(needed.begin(), needed.end(), true) == 0) return;
    std::vector<size_t> reductions;
    for (size_t i = 0; i < body_.size(); ++i) {
      if (notes_[i].kept_from == walk) line(pieces_[i].type, " kept", i, "[", trips_, "];");
      if (!needed[i] || body_[i].op != Op::kReduce) continue;
      reductions.push_back(i);
      line(total_type(i), " t", i, combine_of(i) == ir::Combine::kProduct ? " = 1;" : " = 0;");
    }
    if (trips_ > 0) {
      line("#pragma unroll\nfor (int trip = 0; trip < ", trips_, "; ++trip) {");
      line("const Int point = lanes.own + trip * lane_count;\nif (point >= points) break;");
    } else {
      line("for (Int point = lanes.own; point < points; point += lane_count) {");
    }
    line("Int rest = point;");
    print_counters(row_axis_, axes_);
    for (size_t i = 0; i < body_.size(); ++i) {
      if (!needed[i]) continue;
      is_at_hand(i, walk) ? line("const ", pieces_[i].type, " v", i, " = kept", i, "[trip];")
                          : print(i);
      if (notes_[i].kept_from == walk) line("kept", i, "[trip] = v", i, ";");
    }
    line("}");
    for (const size_t i : reductions) {
      line("const ", pieces_[i].type, " v", i, " = across(lanes, points, t", i,
           ", [](auto a, auto b) { return ", join_of(i), "(a, b); });");
    }
  }

  ir::Combine combine_of(size_t i) const { return static_cast<ir::Combine>(body_[i].immediate); }

  const char* join_of(size_t i) const {
    static constexpr const char* kJoins[] = {"add", "mul", "maximum", "minimum"};
    return kJoins[static_cast<size_t>(combine_of(i))];
  }

  // The IR's integers are unsigned in C++.
  const char* total_type(size_t i) const {
    static constexpr const char* kNames[] = {"bool", "i32", "i64", "f32", "f64"};
    return kNames[static_cast<size_t>(body_[i].type.kind)];
  }

  std::string position(const ir::Access& access) {
    std::string sum = "0LL";
    for (int axis = 0; axis < axes_; ++axis) {
      if (!identical(access.strides[axis], 0))
        absl::StrAppend(&sum, " + c", axis, " * ", size(access.strides[axis]));
    }
    return sum;
  }

  std::string inside(const ir::Box& box) {
    std::string test = "true";
    for (int axis = 0; axis < axes_; ++axis) {
      if (!nest_.restricts(box, axis)) continue;
      absl::StrAppend(&test, " && c", axis, " >= ", size(box.first[axis]), " && c", axis, " < ",
                      size(box.last[axis]));
    }
    return test;
  }

  std::string place(const ir::Instruction& instruction) {
    const ir::Access& access = nest_.accesses[instruction.immediate];
    return StrCat("arguments.address(", access.pointer, "), ", position(access),
                  " + static_cast<Int>(", value(instruction.operands[0]), ")");
  }

  void print(size_t i) {
    const ir::Instruction& instruction = body_[i];
    const auto [a, b, c] = instruction.operands;
    const std::string& type = pieces_[i].type;
    switch (instruction.op) {
      case Op::kPosition:
        return line("const ", type, " v", i, " = ", position(nest_.accesses[instruction.immediate]),
                    ";");
      case Op::kInside:
        return line("const bool v", i, " = ", inside(nest_.boxes[instruction.immediate]), ";");
      case Op::kRead:
        return line("const ", type, " v", i, " = ",
                    b == kNone ? "" : StrCat("!", value(b), " ? 0 : "), "read<", type, ">(",
                    place(instruction), ");");
      case Op::kWrite:
        return line(notes_[i].per_point ? "if (writes) " : "if (writes && lanes.own == 0) ",
                    "write<", pieces_[b].type, ">(", place(instruction), ", ", value(b), ");");
      case Op::kReduce: {
        const std::string term = StrCat("static_cast<", total_type(i), ">(", value(a), ")");
        const bool has_identity = combine_of(i) <= ir::Combine::kProduct;
        return line("t", i, " = ", has_identity ? "" : StrCat("point == lanes.own ? ", term, " : "),
                    join_of(i), "(t", i, ", ", term, ");");
      }
      case Op::kCheck:
        return line("failed |= ", value(a), ";");
      case Op::kBreakIf:
        return line("if (", value(a), " || failed) break;");
      default:
        if (instruction.op > Op::kReturn || instruction.type.lanes != 1) {
          fail("compile: a kernel has an op that a GPU cannot run. This is a fault in Lamina.");
        }
        if (!pieces_[i].statement.empty()) line(pieces_[i].statement);
    }
  }

  ir::Nest nest_;
  const ir::Function body_;
  const std::vector<ir::CppPiece> pieces_;
  const int axes_;
  const int row_axis_;
  std::vector<Note> notes_;
  int walks_ = 0;
  // The points of a row that a lane takes, if its passes are unrolled.
  int64_t trips_ = 0;
  std::string text_;
};

}  // namespace

int lanes_for(int64_t points) {
  return static_cast<int>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(points / kPointsPerLane, 1, device::kMostThreads)));
}

FusedText fused_text(const ir::Nest& nest) { return NestPrinter(nest).run(); }

}  // namespace lamina::internal::gpu
