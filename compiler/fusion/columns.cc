#include "lamina/compiler/fusion/columns.h"

#include <bit>
#include <cstring>

#include "lamina/core/dense.h"

namespace lamina::internal::fusion {
namespace {

using ir::Instruction;
using ir::kNone;
using ir::Op;
using ir::Ref;

// What an instruction on 64 bytes costs beside a narrower one.
constexpr double kWidestCost = 1.3;

class ColumnUnroller {
 public:
  ColumnUnroller(FusedKernel& kernel, const std::vector<Zeros>& zeros, const Windows& windows,
                 ir::Target target)
      : kernel_(kernel),
        nest_(kernel.nest),
        body_(nest_.body),
        zeros_(zeros),
        windows_(windows),
        sets_(kernel, zeros, target),
        count_(nest_.extents.back()),
        out_(target),
        values_(body_.size()) {}

  bool run(int64_t most) {
    const std::optional<std::vector<int64_t>> starts = divide(most);
    if (!starts) return false;
    std::vector<int> varying;
    for (int id = 0; id < std::ssize(body_); ++id) {
      if (sets_.varies(id)) {
        varying.push_back(id);
      } else {
        values_[id] = copied(body_[id]);
      }
    }
    for (size_t i = 0; i + 1 < starts->size(); ++i) {
      first_ = (*starts)[i];
      last_ = (*starts)[i + 1];
      lanes_ = lanes_for(last_ - first_);
      std::vector<bool> is_present(sets_.set_count());
      for (int set = 0; set < sets_.set_count(); ++set)
        is_present[set] = sets_.meets(set, first_, last_);
      for (const int id : varying) {
        values_[id] =
            is_present[sets_.set_of(id)] || has_effect(body_[id].op) ? in_group(id) : Ref();
      }
    }
    finish();
    return true;
  }

 private:
  bool has_batch() const { return nest_.extents.size() > 1; }

  // The floats of a kernel are nearly always of one kind.
  int element_bytes() const {
    const auto is_wide = [](const Instruction& i) { return i.type.kind == ir::Kind::kFloat64; };
    return std::ranges::any_of(body_, is_wide) ? 8 : 4;
  }

  int lanes_for(int64_t columns) const {
    return columns == 1
               ? 1
               : std::max(16 / element_bytes_, static_cast<int>(std::bit_ceil<uint64_t>(columns)));
  }

  // The first column of each group, and then the number of columns, such that the fewest
  // instructions are left.
  std::optional<std::vector<int64_t>> divide(int64_t most) const {
    std::vector<int64_t> instructions(sets_.set_count());
    int64_t writes = 0;
    for (int id = 0; id < std::ssize(body_); ++id) {
      if (!sets_.varies(id)) continue;
      ++(body_[id].op == Op::kWrite ? writes : instructions[sets_.set_of(id)]);
    }
    const int64_t widest = has_batch() ? 1 : out_.target().vector_bytes / element_bytes_;
    const auto parts = std::max<double>(static_cast<double>(windows_.size()), 1);
    std::vector<double> best(count_ + 1, HUGE_VAL);
    std::vector<int64_t> previous(count_ + 1);
    best[0] = 0;
    for (int64_t last = 1; last <= count_; ++last) {
      for (int64_t first = std::max<int64_t>(last - widest, 0); first < last; ++first) {
        const int lanes = lanes_for(last - first);
        // The lanes of a vector that is not full are written one by one.
        double cost =
            static_cast<double>(writes * (lanes == last - first ? 1 : last - first)) / parts;
        for (int set = 0; set < sets_.set_count(); ++set)
          cost += sets_.meets(set, first, last) ? static_cast<double>(instructions[set]) : 0;
        cost = best[first] + cost * (lanes * element_bytes_ == 64 ? kWidestCost : 1);
        if (cost < best[last]) std::tie(best[last], previous[last]) = std::pair(cost, first);
      }
    }
    if (best.back() > static_cast<double>(most)) return std::nullopt;
    std::vector<int64_t> starts = {count_};
    while (starts.back() != 0) starts.push_back(previous[starts.back()]);
    std::ranges::reverse(starts);
    return starts;
  }

  Ref copied(const Instruction& instruction) {
    Ref x[3];
    for (int k = 0; k < 3 && instruction.operands[k] != kNone; ++k)
      x[k] = values_[instruction.operands[k]];
    return out_.add(instruction.op, instruction.type, x[0], x[1], x[2], instruction.immediate);
  }

  // ---- One group. A value of no Ref is zero in it.

  // Lanes that are left over repeat the last column.
  int64_t column_of(int lane) const { return std::min(first_ + lane, last_ - 1); }

  bool is_absent(int id) const { return values_[id].id == kNone; }

  Ref vector(int id) {
    const ir::Type type = {body_[id].type.kind, lanes_};
    const Ref value = values_[id];
    if (is_absent(id)) return out_.constant(type, 0);
    return value.type() == type ? value : out_.add(Op::kSplat, type, value);
  }

  Ref by_lane(ir::Kind kind, absl::FunctionRef<Ref(int lane)> element) {
    Ref value = element(0);
    if (lanes_ > 1) value = out_.add(Op::kSplat, {kind, lanes_}, value);
    for (int lane = 1; lane < lanes_; ++lane)
      value = out_.add(Op::kInsert, value.type(), value, element(lane), {}, lane);
    return value;
  }

  // A vector of constants that differ is read from a table.
  Ref constants(ir::Kind kind, const std::vector<int64_t>& by_column) {
    const auto begin = by_column.begin() + first_;
    if (std::count(begin, by_column.begin() + last_, *begin) == last_ - first_)
      return out_.constant_bits({kind, lanes_}, *begin);
    std::string bytes;
    for (int lane = 0; lane < lanes_; ++lane)
      bytes.append(reinterpret_cast<const char*>(&by_column[column_of(lane)]), bytes_of(kind));
    bytes.resize(std::max<size_t>(bytes.size(), 8));
    const auto [found, added] = in_table_.try_emplace(bytes, table_.size());
    if (added) table_ += bytes;
    if (table_access_ == kNone) {
      table_access_ = static_cast<int>(nest_.accesses.size());
      const int pointer =
          nest_.place({ir::Argument::kConstant, static_cast<int>(kernel_.constants.size())});
      nest_.accesses.push_back({pointer, Shape(nest_.extents.size(), 0)});
    }
    return out_.add(Op::kRead, {kind, lanes_}, out_.integer(found->second / bytes_of(kind)), {}, {},
                    table_access_);
  }

  SymInt stride_of(const Instruction& instruction) const {
    return nest_.accesses[instruction.immediate].strides.back();
  }

  Ref offset_in(const Instruction& instruction, int lane) {
    const Ref shift = nest_.size(out_, stride_of(instruction)) * out_.integer(column_of(lane));
    return instruction.op == Op::kPosition
               ? shift
               : lane_of(values_[instruction.operands[0]], lane) + shift;
  }

  bool is_one_vector(const Instruction& instruction) const {
    return lanes_ == last_ - first_ && identical(stride_of(instruction), 1) &&
           !sets_.varies(instruction.operands[0]);
  }

  Ref read(const Instruction& instruction) {
    const ir::Kind kind = instruction.type.kind;
    const auto element = [&](int lane, int lanes) {
      return out_.add(Op::kRead, {kind, lanes}, offset_in(instruction, lane), {}, {},
                      instruction.immediate);
    };
    if (is_one_vector(instruction)) return element(0, lanes_);
    return by_lane(kind, [&](int lane) { return element(lane, 1); });
  }

  void write(const Instruction& instruction) {
    std::pair<int64_t, int64_t> window = {0, count_};
    if (const auto found = windows_.find(nest_.accesses[instruction.immediate].pointer);
        found != windows_.end())
      window = found->second;
    if (window.second <= first_ || window.first >= last_) return;
    const Ref value = vector(instruction.operands[1]);
    const auto put = [&](int lane, Ref part) {
      const Write write = {instruction.immediate, offset_in(instruction, lane), part};
      has_batch() ? writes_.push_back(write) : add(write);
    };
    if (is_one_vector(instruction) && window.first <= first_ && last_ <= window.second)
      return put(0, value);
    for (int64_t c = std::max(first_, window.first); c < std::min(last_, window.second); ++c)
      put(static_cast<int>(c - first_), lane_of(value, static_cast<int>(c - first_)));
  }

  // A sum of which only one side is there, if this is one.
  Ref without_zeros(int id) {
    const auto& [op, type, operands, immediate] = body_[id];
    const auto [a, b, c] = operands;
    if (zeros_[id] == Zeros::kNone) return {};
    if (op == Op::kAdd || op == Op::kSub) {
      if (is_absent(b)) return vector(a);
      return values_[a] ? Ref() : (op == Op::kSub ? -vector(b) : vector(b));
    }
    if (op != Op::kFma && op != Op::kScaleAdd && op != Op::kChainAdd) return {};
    if (zeros_[id] == Zeros::kOfProducts && (is_absent(a) || (is_absent(b) && op != Op::kChainAdd)))
      return vector(c);
    if (!is_absent(c) || op != Op::kFma) return {};
    const Ref first = vector(a);
    return first * vector(b);
  }

  Ref in_group(int id) {
    const Instruction& instruction = body_[id];
    const auto& [op, type, operands, immediate] = instruction;
    if (!sets_.known(id).empty()) return constants(type.kind, sets_.known(id));
    if (op == Op::kRead) return read(instruction);
    if (op == Op::kWrite) {
      write(instruction);
      return {};
    }
    if (op == Op::kPosition) {
      return by_lane(type.kind, [&](int lane) {
        const Ref rest = has_batch() ? copied(instruction) : out_.constant(instruction.type, 0);
        return rest + convert(offset_in(instruction, lane), instruction.type.kind);
      });
    }
    if (const Ref simpler = without_zeros(id)) return simpler;
    Ref x[3];
    for (int k = 0; k < 3 && operands[k] != kNone; ++k) x[k] = vector(operands[k]);
    return out_.add(op, {type.kind, has_effect(op) ? 1 : lanes_}, x[0], x[1], x[2], immediate);
  }

  // ---- The end.

  struct Write {
    int64_t access;
    Ref offset;
    Ref value;
  };

  void add(const Write& write) {
    out_.add(Op::kWrite, {write.value.kind()}, write.offset, write.value, {}, write.access);
  }

  void finish() {
    // The examples of a batch lie far apart, so each cache line is best filled at one time.
    std::ranges::stable_sort(writes_, {}, [](const Write& write) {
      return std::pair(write.access, write.offset.bits());
    });
    for (const Write& write : writes_) add(write);
    if (!table_.empty()) {
      const Tensor table = Dense::allocate({{std::ssize(table_) / 8}, DType::kInt64});
      std::memcpy(as_dense(table)->bytes(), table_.data(), table_.size());
      kernel_.constants.push_back(table);
    }
    nest_.extents.pop_back();
    for (ir::Access& access : nest_.accesses) access.strides.pop_back();
    nest_.body = out_.function();
  }

  FusedKernel& kernel_;
  ir::Nest& nest_;
  const ir::Function& body_;
  const std::vector<Zeros>& zeros_;
  const Windows& windows_;
  const ColumnSets sets_;
  const int64_t count_;
  const int element_bytes_ = element_bytes();
  ir::Builder out_;
  // By instruction of the old body.
  std::vector<Ref> values_;
  std::vector<Write> writes_;

  // The current group.
  int64_t first_ = 0;
  int64_t last_ = 0;
  int lanes_ = 1;

  std::string table_;
  HashMap<std::string, int64_t> in_table_;
  int table_access_ = kNone;
};

}  // namespace

bool unroll_columns(FusedKernel& kernel, const std::vector<Zeros>& zeros, const Windows& windows,
                    ir::Target target, int64_t most) {
  return ColumnUnroller(kernel, zeros, windows, target).run(most);
}

}  // namespace lamina::internal::fusion
