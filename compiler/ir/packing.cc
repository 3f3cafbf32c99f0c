#include "lamina/compiler/ir/packing.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "absl/types/span.h"
#include "lamina/compiler/ir/maths.h"

namespace lamina::internal::ir {
namespace {

class Packer {
 public:
  Packer(const Function& body, Target target) : body_(body), out_(target), values_(body.size()) {}

  Function run(bool pack) {
    const std::vector<size_t> order = pack ? by_round() : in_order();
    for (size_t next = 0; next < order.size();) {
      const Instruction& first = body_[order[next]];
      const size_t most = pack && first.op == Op::kElementary && first.type.lanes == 1
                              ? out_.target().vector_bytes / bytes_of(first.type.kind)
                              : 1;
      size_t count = 1;
      while (count < most && next + count < order.size() &&
             keys_[order[next + count]] == keys_[order[next]])
        ++count;
      emit({&order[next], count});
      next += count;
    }
    return without_dead_code(out_.function());
  }

 private:
  std::vector<size_t> in_order() const {
    std::vector<size_t> order(body_.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  // A round is the calls whose operands are ready, and then all else that needs no later call.
  // Nothing moves past a variable, scratch memory, a loop or a branch.
  std::vector<size_t> by_round() {
    int floor = 0;
    int highest = 0;
    for (const Instruction& instruction : body_) {
      int round = floor;
      for (const int operand : instruction.operands) {
        if (operand != kNone) round = std::max(round, std::get<0>(keys_[operand]));
      }
      if (instruction.op >= Op::kReload && instruction.op <= Op::kReturn)
        round = floor = highest + 1;
      const bool calls = instruction.op == Op::kElementary;
      keys_.push_back(calls ? Key(round + 1, false, instruction.immediate, instruction.type.kind)
                            : Key(round, true, 0, {}));
      highest = std::max(highest, std::get<0>(keys_.back()));
    }
    std::vector<size_t> order = in_order();
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return keys_[a] < keys_[b]; });
    return order;
  }

  // Lanes that are left over repeat the first.
  Ref operand(absl::Span<const size_t> group, int k) {
    const auto of = [&](size_t i) {
      return body_[i].operands[k] == kNone ? Ref() : values_[body_[i].operands[k]];
    };
    const Ref first = of(group[0]);
    if (first.id == kNone || group.size() == 1) return first;
    const Type type = {first.kind(), static_cast<int>(std::bit_ceil(group.size()))};
    Ref vector = out_.add(Op::kSplat, type, first);
    for (int lane = 1; lane < std::ssize(group); ++lane) {
      if (of(group[lane]).id != first.id)
        vector = out_.add(Op::kInsert, type, vector, of(group[lane]), {}, lane);
    }
    return vector;
  }

  void emit(absl::Span<const size_t> group) {
    const auto& [op, type, operands, immediate] = body_[group[0]];
    const Ref a = operand(group, 0);
    const Ref b = operand(group, 1);
    const auto maths = out_.target().is_gpu ? library : elementary;
    const Ref result = op == Op::kElementary
                           ? maths(static_cast<Library>(immediate), a, b)
                           : out_.add(op, type, a, b, operand(group, 2), immediate);
    for (int lane = 0; lane < std::ssize(group); ++lane) {
      values_[group[lane]] =
          group.size() == 1 ? result : out_.add(Op::kExtract, type, result, {}, {}, lane);
    }
  }

  // The round, whether it is no call, and the function.
  using Key = std::tuple<int, bool, int64_t, Kind>;

  const Function& body_;
  Builder out_;
  std::vector<Ref> values_;
  std::vector<Key> keys_;
};

}  // namespace

Function with_maths(const Function& body, Target target, bool pack) {
  return Packer(body, target).run(pack && !target.is_gpu);
}

}  // namespace lamina::internal::ir
