#include "lamina/sparse/sets.h"

#include <algorithm>
#include <utility>

namespace lamina::internal::sparse {
namespace {

// The longest list that is copied into another.
constexpr int kShort = 32;
constexpr int kOpen = INT32_MAX;
// In words of 4 bytes.
constexpr size_t kRoom = size_t{1} << 29;
constexpr int64_t kStepsPerNonzero = 32;
constexpr int64_t kFreeSteps = 100'000'000;

constexpr const char* kAdvice =
    "  A sum, a product with a matrix that is not captured, or an index that is computed from an\n"
    "  argument may tie many elements together. If the matrix is sparser than its graph shows,\n"
    "  pass `pattern`.";

}  // namespace

Sets::Sets(const char* op, int variables, int64_t max_nonzeros)
    : op_(op),
      first_list_(kFirstVariable + variables),
      max_nonzeros_(max_nonzeros),
      marks_(first_list_) {}

void Sets::refuse_search() const {
  fail<TooLarge>(op_, ": the function is too large or too dense for its pattern to be found.\n",
                 kAdvice);
}

void Sets::refuse_pattern() const {
  fail<TooLarge>(op_, ": the pattern has more than max_nonzeros = ", max_nonzeros_, " entries.\n",
                 kAdvice);
}

void Sets::check_room(size_t more) const {
  if (members_.size() + 4 * lists_.size() + more > kRoom) refuse_search();
}

Set Sets::add(const List& list) {
  check_room(0);
  lists_.push_back(list);
  marks_.push_back(0);
  return static_cast<Set>(marks_.size() - 1);
}

void Sets::forget_marks() {
  if (++mark_ != 0) return;
  std::fill(marks_.begin(), marks_.end(), 0);
  mark_ = 1;
}

Set Sets::join(absl::Span<const Set> sets) {
  const Set highest = sets.empty() ? kZero : *std::max_element(sets.begin(), sets.end());
  if (std::all_of(sets.begin(), sets.end(), [&](Set s) { return s <= kFixed || s == highest; })) {
    return highest;
  }
  forget_marks();
  List joined = {static_cast<int>(members_.size()), 0, 0};
  int variables = 0;
  const auto take = [&](Set member) {
    if (std::exchange(marks_[member], mark_) == mark_) return;
    members_.push_back(member);
    ++joined.size;
    joined.least = std::max(joined.least, is_list(member) ? list_of(member).least : ++variables);
  };
  Set longest = kZero;
  int longest_size = -1;
  Set previous = kZero;
  for (const Set set : sets) {
    if (set <= kFixed || std::exchange(previous, set) == set) continue;
    if (!is_list(set) || list_of(set).size > kShort) {
      take(set);
      continue;
    }
    const List list = list_of(set);
    for (int i = 0; i < list.size; ++i) take(members_[list.start + i]);
    if (list.size <= longest_size) continue;
    longest = set;
    longest_size = list.size;
  }
  if (joined.size != longest_size) return add(joined);
  members_.resize(joined.start);
  return longest;
}

Set Sets::open() { return add({0, kOpen, 0}); }

void Sets::close(Set opened, Set value) {
  list_of(opened) = {static_cast<int>(members_.size()), value > kFixed ? 1 : 0, 0};
  if (value > kFixed) members_.push_back(value);
}

// Adds the variables of a set, and gives the number of steps. `met_before` gets the outermost lists
// that an earlier row went through too.
int64_t Sets::walk(Set root, std::vector<int>& variables, std::vector<Set>* met_before) {
  forget_marks();
  int64_t steps = 0;
  const auto visit = [&](Set set, bool from_new) {
    if (std::exchange(marks_[set], mark_) == mark_) return;
    if (!is_list(set)) return variables.push_back(set - kFirstVariable);
    stack_.push_back(set);
    if (from_new && walked_[set - first_list_]) met_before->push_back(set);
  };
  if (root > kFixed) visit(root, met_before != nullptr);
  while (!stack_.empty()) {
    const Set set = stack_.back();
    stack_.pop_back();
    const bool is_new = met_before != nullptr && !walked_[set - first_list_];
    if (is_new) walked_[set - first_list_] = true;
    const List list = list_of(set);
    for (int i = 0; i < list.size; ++i) visit(members_[list.start + i], is_new);
    steps += list.size;
  }
  return steps;
}

// Replaces nested sets by flat lists of their variables, within a `budget` of the steps that a row
// just took. So rows do not repeat a long traversal to a few shared variables, and no row costs
// more than three times its own traversal.
void Sets::flatten(const std::vector<Set>& sets, int64_t budget) {
  std::vector<int> variables;
  for (size_t i = 0; i < sets.size() && budget > 0; ++i) {
    variables.clear();
    const int64_t steps = walk(sets[i], variables, nullptr);
    budget -= steps;
    const auto count = static_cast<int>(variables.size());
    if (steps <= int64_t{2} * count || members_.size() + count > kRoom) continue;
    list_of(sets[i]) = {static_cast<int>(members_.size()), count, count};
    for (const int variable : variables) members_.push_back(kFirstVariable + variable);
  }
}

Pattern Sets::list(absl::Span<const Set> rows) {
  int64_t least = 0;
  for (const Set row : rows) least += is_list(row) ? list_of(row).least : row > kFixed ? 1 : 0;
  if (least > max_nonzeros_) refuse_pattern();

  Pattern pattern = {first_list_ - kFirstVariable};
  pattern.indices.reserve(least);
  walked_.assign(lists_.size(), false);
  int64_t budget = kFreeSteps + kStepsPerNonzero * max_nonzeros_;
  std::vector<Set> met_before;
  for (const Set row : rows) {
    met_before.clear();
    const int64_t steps = walk(row, pattern.indices, &met_before);
    if (pattern.size() > max_nonzeros_) refuse_pattern();
    pattern.end_line();
    if (steps > int64_t{4} * (pattern.length(pattern.lines() - 1) + kShort))
      flatten(met_before, steps);
    budget -= steps;
    if (budget < 0) refuse_search();
  }
  return pattern;
}

}  // namespace lamina::internal::sparse
