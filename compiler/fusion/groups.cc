#include "lamina/compiler/fusion/groups.h"

#include <queue>

#include "lamina/core/base/hash_map.h"

namespace lamina::internal::fusion {
namespace {

// A search for a path between groups gives up after this many, and takes it that there is one.
constexpr size_t kLongestSearch = 256;
// What is computed once for a row is not vectorised, so there may be only this much of it, in
// unrolled elements, unless the row is long.
constexpr int64_t kMostPointsPerRow = 4;
constexpr int64_t kLongRow = 256;
// LLVM's time is quadratic in the buffers that a function writes, and in its loops, of which each
// reduction of a row may add one.
constexpr int kMostOutputs = 256;
constexpr int kMostRowReductions = 64;
// Many kernels with no loops that are alike share their code, which one large kernel cannot.
constexpr int kMostSiblings = 16;
// In instructions. A kernel that reduces all its loops as one row cannot be shared among threads,
// so beyond this much work, such a reduction stays apart.
constexpr double kMostWorkInOneRow = 500000;

class Grouper {
 public:
  Grouper(const Staged& staged, int64_t dearest)
      : staged_(staged),
        flow_(staged.flow),
        dearest_(dearest),
        in_registers_(flow_.data.size()),
        leaves_(flow_.data.size()),
        readers_(flow_.data.size()) {
    for (const int result : flow_.results) leaves_[flow_.data[result].base] = true;
    for (size_t t = 0; t < flow_.terms.size(); ++t) {
      const std::optional<Geometry>& g = staged.geometries[t];
      for (const Term::Input& input : flow_.terms[t].inputs) {
        const int producer = flow_.producer_of(input);
        if (producer != kNone && (!g || staged.stages[producer] != staged.stages[t]))
          leaves_[flow_.data[input.datum].base] = true;
      }
      if (g) work_in(g->extents()) += static_cast<double>(g->cost()) * hinted_count(g->extents());
      if (g && !g->ends_in_memory()) {
        in_registers_[flow_.terms[t].outputs[0]] = register_layout(*g);
      }
    }
    lay_out_views(flow_, in_registers_);
  }

  Grouping run() {
    int last_ordered = kNone;
    for (int t = 0; t < std::ssize(flow_.terms); ++t) {
      add(t);
      follow_readers(t);
      if (!is_ordered(flow_.terms[t])) continue;
      if (last_ordered != kNone) sets_[last_ordered].users.push_back(t);
      last_ordered = t;
    }
    merge_siblings();
    return sorted();
  }

 private:
  // Each term begins as the set of its own position.
  struct Set {
    int parent;
    Shape extents;
    int row_axis = kNone;
    int64_t cost = 0;
    int outputs = 0;
    int row_reductions = 0;
    // Terms that read its values from memory, or must follow it.
    std::vector<int> users;
    // It has a kernel to itself. An update may then write over its base.
    bool is_closed = false;
    // How many independent groups it has taken in.
    int siblings = 0;
    // It is a part of a scalar program, whose kernel may be of any length.
    bool shares_loops = false;
  };

  // A term that would change an operand in place comes after that operand's earlier readers.
  void follow_readers(int t) {
    const Term& term = flow_.terms[t];
    for (size_t k = 0; k < changed_operands(term) &&
                       (!staged_.geometries[t] || staged_.geometries[t].value().ends_in_memory());
         ++k) {
      for (const int reader : std::exchange(readers_[flow_.data[term.inputs[k].datum].base], {})) {
        if (staged_.stages[reader] <= staged_.stages[t]) sets_[find(reader)].users.push_back(t);
      }
    }
    for (const Term::Input& input : term.inputs) {
      if (input.datum != kNone && !flow_.base_of(input.datum).constant.defined())
        readers_[flow_.data[input.datum].base].push_back(t);
    }
  }

  // The instructions that all the terms run whose loops have as many points as these.
  double& work_in(const Shape& extents) { return work_[hinted_count(extents)]; }

  int find(int t) {
    while (sets_[t].parent != t) t = sets_[t].parent = sets_[sets_[t].parent].parent;
    return t;
  }

  bool is_in_register(int t, size_t k) const {
    const Term::Input& input = flow_.terms[t].inputs[k];
    const Geometry& g = staged_.geometries[t].value();
    if (g.ending == Geometry::Ending::kWindow) return true;
    const std::optional<Layout>& layout = in_registers_[input.datum];
    if (g.is_indirect(k) || !layout || layout->offset.is_symbolic() ||
        layout->offset >= kLoopStride)
      return false;
    const Shape& shape = flow_.data[input.datum].type.shape;
    const Geometry& producer = staged_.geometries[flow_.producer_of(input)].value();
    const Shape extents = producer.extents();
    int followed = 0;
    for (size_t d = 0; d < shape.size(); ++d) {
      const int64_t tie = g.inputs[k][d];
      const SymInt stride = layout->strides[d];
      if (identical(shape[d], 1) || identical(stride, 0)) continue;
      if (tie == kPicked || g.is_unrolled(tie)) {
        if (stride.is_symbolic() || stride >= kLoopStride) return false;
        continue;
      }
      const int axis = g.axis_of(tie);
      if (!identical(stride, kLoopStride + axis) || !identical(shape[d], extents[axis]))
        return false;
      ++followed;
    }
    return followed == producer.output_axes();
  }

  // Whether `from` leads to one of `targets`, other than itself.
  bool reaches(int from, absl::Span<const int> targets) {
    HashSet<int> seen = {from};
    size_t looked = 0;
    for (std::vector<int> pending = {from}; !pending.empty();) {
      const int set = pending.back();
      pending.pop_back();
      for (const int term : sets_[set].users) {
        if (++looked > 64 * kLongestSearch) return true;
        const int user = find(term);
        if (staged_.stages[user] != staged_.stages[from] || !seen.insert(user).second) continue;
        if (seen.size() > kLongestSearch || std::count(targets.begin(), targets.end(), user) != 0) {
          return true;
        }
        pending.push_back(user);
      }
    }
    return false;
  }

  bool has_room(const Set& a, const Set& b) const {
    return !a.is_closed && !b.is_closed && a.shares_loops == b.shares_loops &&
           (a.shares_loops || a.cost + b.cost <= dearest_) &&
           a.outputs + b.outputs <= kMostOutputs &&
           a.row_reductions + b.row_reductions <= kMostRowReductions;
  }

  bool can_merge(const Set& a, const Set& b) const {
    return identical(a.extents, b.extents) && has_room(a, b) &&
           (a.row_axis == b.row_axis || a.row_axis == kNone || b.row_axis == kNone);
  }

  // Whether a term that is still alone can be computed once for each row of the set.
  bool fits_per_row(int t, const Set& set) const {
    const Set& own = sets_[t];
    if (set.row_axis == kNone || own.row_axis != kNone || !has_room(own, set)) return false;
    const Shape row = subshape(set.extents, set.row_axis, rank(set.extents));
    return identical(own.extents, subshape(set.extents, 0, set.row_axis)) &&
           (staged_.geometries[t].value().points() <= kMostPointsPerRow ||
            fixed_count(row).value_or(kLongRow) >= kLongRow);
  }

  void merge(int into, int other) {
    Set& a = sets_[into];
    Set& b = sets_[other];
    b.parent = into;
    a.cost += b.cost;
    a.outputs += b.outputs;
    a.row_reductions += b.row_reductions;
    a.row_axis = std::max(a.row_axis, b.row_axis);
    if (a.users.size() < b.users.size()) std::swap(a.users, b.users);
    a.users.insert(a.users.end(), b.users.begin(), b.users.end());
    b.users = {};
  }

  void add(int t) {
    const Term& term = flow_.terms[t];
    const std::optional<Geometry>& g = staged_.geometries[t];
    sets_.push_back({t});
    std::vector<int> operands;
    HashSet<int> barred;
    for (size_t k = 0; k < term.inputs.size(); ++k) {
      const int producer = flow_.producer_of(term.inputs[k]);
      if (producer == kNone) continue;
      operands.push_back(find(producer));
      if (!g || staged_.stages[producer] != staged_.stages[t] || !is_in_register(t, k)) {
        barred.insert(operands.back());
      }
    }
    std::sort(operands.begin(), operands.end(), std::greater<>());
    operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
    if (g) {
      const bool reduces = g->ending == Geometry::Ending::kRowReduction;
      sets_[t] = {t, g->extents(), reduces ? g->output_axes() : kNone, g->cost()};
      sets_[t].outputs = leaves_[term.outputs[0]] ? 1 : 0;
      sets_[t].row_reductions = reduces ? 1 : 0;
      sets_[t].shares_loops = g->shared_loops.has_value();
      sets_[t].is_closed =
          g->ending == Geometry::Ending::kUpdate ||
          (sets_[t].row_axis == 0 && work_in(sets_[t].extents) > kMostWorkInOneRow);
      // One that leads to another would have to run both before and after it.
      for (const int set : operands) {
        if (operands.size() > 1 && !barred.contains(set) && reaches(set, operands))
          barred.insert(set);
      }
      for (const bool per_row : {true, false}) {
        for (const int set : operands) {
          const int own = find(t);
          if (barred.contains(set) || find(set) == own) continue;
          if (per_row ? own == t && fits_per_row(t, sets_[set])
                      : can_merge(sets_[set], sets_[own])) {
            merge(set, own);
          }
        }
      }
    }
    for (const int set : operands) {
      if (find(set) != find(t)) sets_[set].users.push_back(t);
    }
  }

  // Groups that do not depend on each other share a kernel if they read the same tensor in the same
  // loops, or have no loops.
  void merge_siblings() {
    HashMap<std::pair<int, int>, int> last_reader;
    for (int t = 0; t < std::ssize(flow_.terms); ++t) {
      if (!staged_.geometries[t]) continue;
      const auto meet = [&](int base) {
        const int other = find(
            std::exchange(last_reader.try_emplace({base, staged_.stages[t]}, t).first->second, t));
        const int own = find(t);
        if (other != own &&
            (base != kNone || sets_[other].siblings + sets_[own].siblings < kMostSiblings) &&
            can_merge(sets_[other], sets_[own]) && !reaches(other, {own}) &&
            !reaches(own, {other})) {
          sets_[other].siblings += 1 + sets_[own].siblings;
          merge(other, own);
        }
      };
      if (sets_[t].is_closed) continue;
      if (sets_[find(t)].extents.empty()) {
        meet(kNone);
        continue;
      }
      for (const Term::Input& input : flow_.terms[t].inputs) {
        if (input.datum != kNone && !flow_.repeated_value(input.datum))
          meet(flow_.data[input.datum].base);
      }
    }
  }

  // As near to the order of the terms as can be, which keeps values in the cache as it did.
  Grouping sorted() {
    const auto count = static_cast<int>(sets_.size());
    std::vector<std::vector<int>> terms(count);
    std::vector<int> waits(count);
    for (int t = 0; t < count; ++t) {
      terms[find(t)].push_back(t);
      for (const int user : sets_[t].users) ++waits[find(user)];
    }
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int t = 0; t < count; ++t) {
      if (find(t) == t && waits[t] == 0) ready.push(terms[t].back());
    }
    Grouping result = {{}, std::vector<int>(count), std::move(in_registers_)};
    while (!ready.empty()) {
      const int set = find(ready.top());
      ready.pop();
      for (const int t : terms[set]) result.group_of[t] = static_cast<int>(result.groups.size());
      result.groups.push_back({std::move(terms[set]), sets_[set].extents, sets_[set].row_axis});
      for (const int user : sets_[set].users) {
        if (--waits[find(user)] == 0) ready.push(terms[find(user)].back());
      }
    }
    if (std::any_of(waits.begin(), waits.end(), [](int n) { return n != 0; })) {
      fail("compile: fusion made a cycle of kernels. This is a fault in Lamina.");
    }
    return result;
  }

  const Staged& staged_;
  const Flow& flow_;
  const int64_t dearest_;
  Layouts in_registers_;
  // By base: whether it leaves its kernel however the terms are grouped.
  std::vector<bool> leaves_;
  // By base: the terms that have read it since it was last changed.
  std::vector<absl::InlinedVector<int, 2>> readers_;
  HashMap<double, double> work_;
  std::vector<Set> sets_;
};

}  // namespace

Grouping group_terms(const Staged& staged, int64_t dearest) {
  return Grouper(staged, dearest).run();
}

Layout register_layout(const Geometry& geometry) {
  Layout layout = {Shape(geometry.output.size(), 0), 0};
  SymInt stride = 1;
  for (size_t d = geometry.output.size(); d-- > 0;) {
    const int64_t tie = geometry.output[d];
    if (tie < 0) continue;
    if (geometry.is_unrolled(tie)) {
      layout.strides[d] = stride;
      stride *= geometry.domain[tie];
    } else {
      layout.strides[d] = kLoopStride + geometry.axis_of(tie);
    }
  }
  return layout;
}

}  // namespace lamina::internal::fusion
