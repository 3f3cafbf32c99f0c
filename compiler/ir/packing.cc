#include "lamina/compiler/ir/packing.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "absl/types/span.h"
#include "lamina/compiler/ir/maths.h"
#include "lamina/core/base/hash_map.h"

namespace lamina::internal::ir {
namespace {

// More calls would run out of registers, and so would more instructions between two of them.
constexpr size_t kInterleavedCalls = 4;
constexpr int kLongestGap = 16;
// In a body with no loops: how many packs of calls may be written out. Beyond that, all call the C
// library.
constexpr size_t kMostInlineRounds = 32;

class Packer {
 public:
  Packer(const Function& body, Target target) : body_(body), out_(target), values_(body.size()) {}

  Function run(bool pack) {
    const std::vector<size_t> order = pack ? by_round() : in_order();
    // A long chain of calls has little to pack, and would be mostly copies of the same functions.
    const auto is_call = [](const Key& key) { return !std::get<1>(key); };
    HashSet<Key> rounds;
    std::ranges::copy_if(keys_, std::inserter(rounds, rounds.end()), is_call);
    is_sprawling_ = rounds.size() > kMostInlineRounds;
    for (size_t next = 0; next < order.size();) {
      const Instruction& first = body_[order[next]];
      const size_t most =
          pack && !is_sprawling_ && first.op == Op::kElementary && first.type.lanes == 1
              ? out_.target().vector_bytes / bytes_of(first.type.kind)
              : 1;
      size_t count = 1;
      while (count < most && next + count < order.size() &&
             keys_[order[next + count]] == keys_[order[next]])
        ++count;
      const size_t start = out_.function().size();
      emit({&order[next], count});
      if (first.op == Op::kElementary) calls_.emplace_back(start, out_.function().size());
      next += count;
    }
    return without_dead_code(interleaved());
  }

 private:
  // A maths function is one long chain, and a processor does not look far enough ahead to overlap
  // many. So the instructions of a few neighbouring calls are sorted by their depth.
  Function interleaved() const {
    const Function& function = out_.function();
    std::vector<int> order(function.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<int> depths(function.size());
    const auto is_fixed = [](const Instruction& i) {
      return has_effect(i.op) || (i.op >= Op::kReload && i.op <= Op::kGet);
    };
    for (size_t first = 0, last = 0; first < calls_.size() && !out_.target().is_gpu;
         first = ++last) {
      while (last + 1 < calls_.size() && last + 1 - first < kInterleavedCalls &&
             calls_[last + 1].first - calls_[last].second <= kLongestGap &&
             std::none_of(function.begin() + calls_[last].second,
                          function.begin() + calls_[last + 1].first, is_fixed)) {
        ++last;
      }
      if (last == first) continue;
      for (int i = calls_[first].first; i < calls_[last].second; ++i) {
        for (const int operand : function[i].operands) {
          if (operand >= calls_[first].first) depths[i] = std::max(depths[i], depths[operand] + 1);
        }
      }
      std::stable_sort(order.begin() + calls_[first].first, order.begin() + calls_[last].second,
                       [&](int a, int b) { return depths[a] < depths[b]; });
    }
    Function sorted;
    std::vector<int> moved(function.size());
    for (const int i : order) {
      moved[i] = static_cast<int>(sorted.size());
      for (int& operand : sorted.emplace_back(function[i]).operands) {
        if (operand != kNone) operand = moved[operand];
      }
    }
    return sorted;
  }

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
    const bool calls_library =
        type.lanes == 1 && is_sprawling_ && Library{immediate} != Library::kTanhSlope;
    const auto maths = out_.target().is_gpu || calls_library ? library : elementary;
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
  bool is_sprawling_ = false;
  // The instructions that each call has become.
  std::vector<std::pair<int, int>> calls_;
};

}  // namespace

Function with_maths(const Function& body, Target target, bool pack) {
  return Packer(body, target).run(pack && !target.is_gpu);
}

}  // namespace lamina::internal::ir
