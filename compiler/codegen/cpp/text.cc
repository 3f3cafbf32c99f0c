#include "lamina/compiler/codegen/cpp/text.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lamina/compiler/codegen/cpp/printer.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

using absl::StrAppend;
using absl::StrCat;

// In instructions. A C++ compiler needs about a second for each few thousand of them.
constexpr size_t kLongFunction = 1000;
constexpr int kShortestTable = 200;
// In characters.
constexpr size_t kLongestExpression = 80;

class FunctionWriter {
 public:
  FunctionWriter(const Function& function, Usage usage)
      : function_(function),
        usage_(usage),
        printer_(function, "std::"),
        uses_(function.size()),
        last_use_(function.size(), kNone),
        plain_(function.size()) {
    for (int id = 0; id < size(); ++id) {
      if (function[id].op > Op::kReturn)
        fail("cpp_text: instruction ", id, " has not been lowered");
      for (const int operand : function[id].operands) {
        if (operand == kNone) continue;
        ++uses_[operand];
        last_use_[operand] = id;
      }
    }
  }

  std::string body() && {
    const bool is_long = function_.size() >= kLongFunction;
    for (int first = 0; first < size();) {
      int end = first;
      while (end < size() && function_[end].op <= Op::kStore) ++end;
      if (is_long && usage_ == Usage::kRare && end - first >= kShortestTable) {
        write_table(first, end);
        first = end;
      }
      for (; first <= end && first < size(); ++first) {
        is_long&& is_arithmetic(first) ? write_arithmetic(first, end) : write(first);
      }
    }
    return std::move(text_);
  }

 private:
  int size() const { return static_cast<int>(function_.size()); }

  template <class... Parts>
  void line(const Parts&... parts) {
    StrAppend(&text_, std::string(2 * depth_, ' '), parts..., "\n");
  }

  void write(int id) {
    const Op op = function_[id].op;
    if (op == Op::kElse || op == Op::kEnd) --depth_;
    // Arithmetic may have taken the scalar of a splat in its place.
    if (op == Op::kSplat && function_.size() >= kLongFunction) {
      printer_.rename(id, printer_.expression(id));
    } else if (op != Op::kConstant) {
      line(printer_.statement(id));
    }
    if (op == Op::kLoop || op == Op::kIf || op == Op::kElse) ++depth_;
  }

  // ---- The arithmetic of a long function is written on the compiler's own vector types, since
  // inlining the prelude's operators would take most of its time.

  bool is_arithmetic(int id) const {
    const auto& [op, type, operands, immediate] = function_[id];
    return is_float(type.kind) && (op == Op::kNeg || (op >= Op::kAdd && op <= Op::kDiv));
  }

  std::string plain_value(int id) const {
    if (!plain_[id].empty()) return plain_[id];
    return function_[id].type.lanes == 1 ? printer_.value(id)
                                         : StrCat("k::plain(", printer_.value(id), ").raw");
  }

  // A vector may meet a scalar, which stands for each lane.
  std::string operand(int id, bool may_be_scalar) const {
    const Instruction& x = function_[id];
    if (x.op == Op::kConstant && may_be_scalar)
      return "(" + cpp_constant(x.type.kind, x.immediate) + ")";
    return plain_value(x.op == Op::kSplat && may_be_scalar ? x.operands[0] : id);
  }

  bool is_uniform(int id) const {
    return function_[id].op == Op::kConstant || function_[id].op == Op::kSplat;
  }

  // A value that only later arithmetic of its own run uses, and once, is written where it is used.
  void write_arithmetic(int id, int end) {
    const auto& [op, type, operands, immediate] = function_[id];
    const auto [a, b, c] = operands;
    const char* const symbol =
        op == Op::kAdd ? " + " : (op == Op::kSub ? " - " : (op == Op::kMul ? " * " : " / "));
    const std::string value =
        op == Op::kNeg ? "-(" + plain_value(a) + ")"
                       : operand(a, type.lanes == 1 || !is_uniform(b)) + symbol + operand(b, true);
    if (uses_[id] == 1 && last_use_[id] < end && is_arithmetic(last_use_[id]) &&
        value.size() < kLongestExpression) {
      plain_[id] = "(" + value + ")";
      return;
    }
    line("auto v", id, " = ", value, ";");
    plain_[id] = StrCat("v", id);
    if (type.lanes > 1)
      printer_.rename(id, StrCat("k::wrapped<", printer_.held_type(id), ">(v", id, ")"));
  }

  // ---- A long run that is seldom needed is a table, with a loop that interprets it. A row has the
  // number of a case, the cells of the result and of the operands, and a displacement.

  void write_table(int first, int end) {
    std::map<int, int> cell_of;
    std::vector<int> spare;
    int cells = 0;
    int widest = 8;
    const auto take_cell = [&](int id) {
      widest = std::max(widest, 8 * function_[id].type.lanes);
      if (spare.empty()) spare.push_back(cells++);
      cell_of[id] = spare.back();
      spare.pop_back();
    };
    const auto inputs_of = [&](int id) {
      std::vector<int> inputs;
      for (const int x : function_[id].operands) {
        if (x != kNone && function_[x].op != Op::kConstant && std::ranges::count(inputs, x) == 0)
          inputs.push_back(x);
      }
      return inputs;
    };
    const std::string frame = StrCat("frame", first);
    const auto cell = [&](int id, const auto& number) {
      return StrCat(frame, ".get<", printer_.held_type(id), ">(", number, ")");
    };
    std::vector<std::string> entering;
    std::map<int, std::string> old_names;
    for (int id = first; id < end; ++id) {
      for (const int x : inputs_of(id)) {
        if (x >= first || cell_of.contains(x)) continue;
        take_cell(x);
        old_names[x] = printer_.value(x);
        entering.push_back(StrCat(frame, ".put<", printer_.held_type(x), ">(", cell_of[x], ", ",
                                  old_names[x], ");"));
      }
    }
    std::map<std::string, size_t> cases;
    std::vector<std::string> rows;
    printer_.set_displacement("static_cast<k::u64>(row[5])");
    for (int id = first; id < end; ++id) {
      const Op op = function_[id].op;
      if (op == Op::kConstant) continue;
      std::vector<int64_t> row(2);
      for (const int x : inputs_of(id)) {
        printer_.rename(x, cell(x, StrCat("row[", row.size(), "]")));
        row.push_back(cell_of[x]);
        if (x >= first && last_use_[x] == id) spare.push_back(cell_of[x]);
      }
      if (op != Op::kStore) take_cell(id);
      const std::string action = op == Op::kStore
                                     ? printer_.statement(id)
                                     : StrCat(frame, ".put<", printer_.held_type(id), ">(row[1], ",
                                              printer_.expression(id), ");");
      row[0] = static_cast<int64_t>(cases.try_emplace(action, cases.size()).first->second);
      row[1] = op == Op::kStore ? 0 : cell_of[id];
      if (op >= Op::kLoad) {
        row.resize(5);
        row.push_back(function_[id].immediate);
      }
      rows.push_back(StrCat(rows.size() % 6 == 0 ? "\n{" : "{", absl::StrJoin(row, ","), "}"));
    }
    printer_.set_displacement({});
    line("k::Frame<", cells, ", ", widest, "> ", frame, ";");
    for (const std::string& statement : entering) line(statement);
    line("static const k::i64 table", first, "[][6] = {", absl::StrJoin(rows, ","), "};");
    line("for (const auto& row : table", first, ") switch (row[0]) {");
    for (const auto& [action, number] : cases) line("  case ", number, ": ", action, " break;");
    line("}");
    for (const auto& [id, number] : cell_of)
      printer_.rename(id, id < first ? old_names[id] : cell(id, number));
  }

  const Function& function_;
  const Usage usage_;
  CppPrinter printer_;
  std::vector<int> uses_;
  std::vector<int> last_use_;
  // For arithmetic: the value on the compiler's own type.
  std::vector<std::string> plain_;
  size_t depth_ = 1;
  std::string text_;
};

}  // namespace

std::string cpp_text(const Function& function, std::string_view name, Usage usage) {
  return StrCat("static std::int32_t ", std::string(name), R"((
    [[maybe_unused]] const std::int64_t* arguments, [[maybe_unused]] std::int64_t piece,
    [[maybe_unused]] std::int64_t begin, [[maybe_unused]] std::int64_t end,
    [[maybe_unused]] void* scratch) {
  namespace k = ::lamina_code;
)",
                FunctionWriter(without_dead_code(function), usage).body(), "}\n");
}

std::vector<CppPiece> cpp_pieces(const Function& function) {
  const CppPrinter printer(function, "::");
  std::vector<CppPiece> pieces;
  pieces.reserve(function.size());
  for (int id = 0; id < std::ssize(function); ++id)
    pieces.push_back({printer.statement(id), printer.value(id), printer.held_type(id)});
  return pieces;
}

}  // namespace lamina::internal::ir
