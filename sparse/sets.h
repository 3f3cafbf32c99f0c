// Sets of variables: those on which one element of a tensor may depend.
//
// A set is a list of variables and of other sets. Only short lists are ever copied into another, so
// a join costs no more than a constant for each set joined, however large they are.
#pragma once

#include "lamina/core/base/error.h"
#include "lamina/sparse/pattern.h"

namespace lamina::internal::sparse {

// The id of a set. Equal sets may have different ids.
using Set = int32_t;

// The two empty sets. An element with kZero is always zero, and one with kFixed is any constant.
inline constexpr Set kZero = 0;
inline constexpr Set kFixed = 1;
// The set of variable i alone is kFirstVariable + i.
inline constexpr Set kFirstVariable = 2;

// The pattern, or the search for it, is past a limit.
class TooLarge : public Error {
 public:
  using Error::Error;
};

class Sets {
 public:
  // `op` names the caller in errors.
  Sets(const char* op, int variables, int64_t max_nonzeros);

  // The union, which is the set of a sum.
  Set join(absl::Span<const Set> sets);
  Set join(Set a, Set b) {
    if (a == b || a <= kFixed || b <= kFixed) return a < b ? b : a;
    const Set both[] = {a, b};
    return join(both);
  }
  // The set of a product: the union, unless a factor is kZero.
  Set multiply(Set a, Set b) { return a == kZero || b == kZero ? kZero : join(a, b); }

  // A set that can be joined before it is known, as the state of a loop depends on itself.
  Set open();
  void close(Set opened, Set value);

  // The variables of each of `rows`, in no order. Nothing may be joined afterwards.
  Pattern list(absl::Span<const Set> rows);

  [[noreturn]] void refuse_search() const;

 private:
  struct List {
    int start;
    int size;
    // A lower bound on the number of variables in the set.
    int least;
  };

  bool is_list(Set set) const { return set >= first_list_; }
  List& list_of(Set set) { return lists_[set - first_list_]; }
  Set add(const List& list);
  void check_room(size_t more) const;
  void forget_marks();
  int64_t walk(Set root, std::vector<int>& variables, std::vector<Set>* met_before);
  void flatten(const std::vector<Set>& sets, int64_t budget);
  [[noreturn]] void refuse_pattern() const;

  const char* op_;
  Set first_list_;
  int64_t max_nonzeros_;
  std::vector<List> lists_;
  std::vector<Set> members_;
  // Per set: equal to `mark_` if the current join or traversal has visited it.
  std::vector<uint32_t> marks_;
  uint32_t mark_ = 0;
  // Per list: whether the traversal of some row has visited it.
  std::vector<bool> walked_;
  std::vector<Set> stack_;
};

}  // namespace lamina::internal::sparse
