#include "lamina/compiler/fusion/stages.h"

#include "lamina/compiler/fusion/inlining.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/graph/item.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::fusion {
namespace {

// In instructions for each element: the most that is computed twice, and the most that is moved.
constexpr int64_t kDearestRepeat = 16;
constexpr int64_t kDearestMove = 256;
// In elements. Smaller values stay in the cache.
constexpr int64_t kSmallestRepeat = 4096;

class Recomputer {
 public:
  explicit Recomputer(Staged& staged)
      : staged_(staged),
        flow_(staged.flow),
        terms_(std::exchange(flow_.terms, {})),
        geometries_(std::exchange(staged.geometries, {})),
        stages_(std::exchange(staged.stages, {})),
        cones_(flow_.data.size()),
        stored_(flow_.data.size()),
        wanted_at_(flow_.data.size(), kNone) {}

  void run() {
    for (const int result : flow_.results) stored_[flow_.data[result].base] = true;
    for (size_t t = 0; t < terms_.size(); ++t) {
      for (size_t k = 0; k < terms_[t].inputs.size(); ++k) {
        const int datum = terms_[t].inputs[k].datum;
        if (datum != kNone && needs_memory(t, k)) stored_[flow_.data[datum].base] = true;
      }
    }
    for (size_t t = terms_.size(); t-- > 0;) note_wants(t);
    for (size_t t = 0; t < terms_.size(); ++t) measure(t);
    for (size_t t = 0; t < terms_.size(); ++t) append(t, stages_[t], terms_[t].outputs);
  }

 private:
  // What it takes to compute a base again.
  struct Cone {
    int term = kNone;
    // Of all its terms, and of those that another stage needs too.
    int64_t cost = 0;
    int64_t repeated = 0;
    // The bases that it starts from.
    absl::InlinedVector<int, 4> leaves;
  };

  bool needs_memory(size_t t, size_t k) const {
    const std::optional<Geometry>& g = geometries_[t];
    return !g || g->is_indirect(k);
  }

  double bytes_of(int base) const {
    const Datum& datum = flow_.data[base];
    if (flow_.repeated_value(base) || datum.inlined != kNone) return 0;
    return hinted_count(datum.type.shape) * static_cast<double>(element_size(datum.type.dtype));
  }

  bool may_copy(size_t t) const {
    const std::optional<Geometry>& g = geometries_[t];
    if (!g || g->ending != Geometry::Ending::kValue || terms_[t].is(kCheckIndex)) return false;
    const int output = terms_[t].outputs[0];
    const Shape& shape = flow_.data[output].type.shape;
    return !stored_[output] && identical(shape, g->domain) && !g->extents().empty() &&
           fixed_count(shape).value_or(INT64_MAX) >= kSmallestRepeat;
  }

  // Whether only one later stage wants the term, so that a copy there replaces it.
  bool would_move(size_t t) const {
    return may_copy(t) && wanted_at_[terms_[t].outputs[0]] > stages_[t];
  }

  void note_wants(size_t t) {
    const int stage = would_move(t) ? wanted_at_[terms_[t].outputs[0]] : stages_[t];
    for (const Term::Input& input : terms_[t].inputs) {
      if (input.datum == kNone) continue;
      int& wanted = wanted_at_[flow_.data[input.datum].base];
      wanted = wanted == kNone || wanted == stage ? stage : 0;
    }
  }

  void measure(size_t t) {
    if (!may_copy(t)) return;
    const Term& term = terms_[t];
    const Geometry& g = geometries_[t].value();
    const int output = term.outputs[0];
    Cone cone = {static_cast<int>(t), g.weight, would_move(t) ? 0 : g.weight};
    for (const Term::Input& input : term.inputs) {
      if (input.datum == kNone) continue;
      const int base = flow_.data[input.datum].base;
      const Cone& part = cones_[base];
      if (part.term == kNone || !follows(g, base)) {
        cone.leaves.push_back(base);
      } else {
        cone.cost += part.cost;
        cone.repeated += would_move(t) ? part.repeated : part.cost;
        cone.leaves.insert(cone.leaves.end(), part.leaves.begin(), part.leaves.end());
      }
    }
    std::sort(cone.leaves.begin(), cone.leaves.end());
    cone.leaves.erase(std::unique(cone.leaves.begin(), cone.leaves.end()), cone.leaves.end());
    double bytes = 0;
    for (const int leaf : cone.leaves) bytes += bytes_of(leaf);
    const auto is_updated = [&](int leaf) {
      return flow_.data[leaf].updated && bytes_of(leaf) > 0;
    };
    if (cone.cost <= kDearestMove && cone.repeated <= kDearestRepeat &&
        std::ranges::none_of(cone.leaves, is_updated) && bytes <= 1.5 * bytes_of(output))
      cones_[output] = std::move(cone);
  }

  // Whether the base's term has the same loops, without which the copy would not be fused.
  bool follows(const Geometry& user, int base) const {
    return identical(geometries_[cones_[base].term].value().extents(), user.extents());
  }

  void append(size_t t, int stage, const absl::InlinedVector<int, 1>& outputs) {
    Term term = terms_[t];
    term.outputs = outputs;
    for (Term::Input& input : term.inputs) {
      if (input.datum == kNone || !geometries_[t]) continue;
      const int base = flow_.data[input.datum].base;
      const int producer = cones_[base].term;
      if (producer != kNone && stages_[producer] < stage && follows(geometries_[t].value(), base)) {
        input.datum = copy_at(input.datum, stage);
      }
    }
    for (const int output : outputs)
      flow_.data[output].producer = static_cast<int>(flow_.terms.size());
    flow_.terms.push_back(std::move(term));
    staged_.geometries.push_back(geometries_[t]);
    staged_.stages.push_back(stage);
  }

  // The cost limit on a recomputed subgraph also bounds this recursion.
  int copy_at(int datum, int stage) {
    std::vector<int> chain;
    while (datum != kNone && !copies_.contains({datum, stage})) {
      chain.push_back(datum);
      datum = flow_.data[datum].parent;
    }
    int copy = datum == kNone ? kNone : copies_.at({datum, stage});
    for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
      Datum made = flow_.data[*link];
      made.parent = copy;
      copy = copies_[{*link, stage}] = static_cast<int>(flow_.data.size());
      made.base = made.parent == kNone ? copy : flow_.data[made.parent].base;
      flow_.data.push_back(made);
      if (made.parent == kNone) append(cones_[*link].term, stage, {copy});
    }
    return copy;
  }

  Staged& staged_;
  Flow& flow_;
  const std::vector<Term> terms_;
  const Geometries geometries_;
  const std::vector<int> stages_;
  // By datum.
  std::vector<Cone> cones_;
  std::vector<bool> stored_;
  // The one stage that reads a base, or 0 if several do.
  std::vector<int> wanted_at_;
  HashMap<std::pair<int, int>, int> copies_;
};

}  // namespace

Staged::Staged(Flow flow_in, Geometries geometries_in)
    : flow(std::move(flow_in)), geometries(std::move(geometries_in)) {
  assign_stages();
}

void Staged::assign_stages() {
  stages.clear();
  // What follows the reading of a size waits for it, and effects keep their order.
  int floor = 0;
  int highest = 0;
  int last_effect = 0;
  std::vector<int> last_read(flow.data.size());
  for (const Term& term : flow.terms) {
    int stage = floor;
    for (const Term::Input& input : term.inputs) {
      const int producer = flow.producer_of(input);
      if (producer == kNone) continue;
      const std::optional<Geometry>& g = geometries[producer];
      stage = std::max(stage, stages[producer] + (!g || g->ends_in_memory() ? 1 : 0));
    }
    const std::optional<Geometry>& own = geometries[stages.size()];
    for (size_t k = 0;
         k < changed_operands(term) && (!own || own->ending == Geometry::Ending::kUpdate); ++k)
      stage = std::max(stage, last_read[flow.data[term.inputs[k].datum].base]);
    if (is_ordered(term)) stage = last_effect = std::max(stage, last_effect);
    highest = std::max(highest, stage);
    if (term.is(kItem)) floor = highest + 1;
    stages.push_back(stage);
    for (const Term::Input& input : term.inputs) {
      if (input.datum == kNone) continue;
      int& last = last_read[flow.data[input.datum].base];
      last = std::max(last, stage);
    }
  }
}

void Staged::inline_shifted() {
  inline_shifted_values(flow, geometries);
  if (flow.inlined.empty()) return;
  remove_dead_terms();
  assign_stages();
}

bool Staged::has_inlined_operands(const Term& term) const {
  return std::ranges::any_of(term.inputs, [&](const Term::Input& input) {
    return input.datum != kNone && flow.base_of(input.datum).inlined != kNone;
  });
}

void Staged::recompute_cheap_values() {
  Recomputer(*this).run();
  remove_dead_terms();
}

void Staged::contract_products() {
  std::vector<int> uses(flow.data.size());
  for (const int result : flow.results) ++uses[flow.data[result].base];
  for (const Term& term : flow.terms) {
    for (const Term::Input& input : term.inputs) {
      if (input.datum != kNone) ++uses[flow.data[input.datum].base];
    }
  }
  for (size_t t = 0; t < flow.terms.size(); ++t) {
    Term& sum = flow.terms[t];
    std::optional<Geometry>& g = geometries[t];
    if (!g || !(sum.is(kAdd) || sum.is(kSub))) continue;
    // A 16-bit product is rounded to its dtype before it is added.
    const DType dtype = flow.data[sum.outputs[0]].type.dtype;
    if (!is_floating_point(dtype) || is_narrow(dtype)) continue;
    for (const size_t k : {1, 0}) {
      const int datum = sum.inputs[k].datum;
      const int p = datum == kNone ? kNone : flow.data[datum].producer;
      if (p == kNone || uses[datum] != 1 || stages[p] != stages[t]) continue;
      const Term& product = flow.terms[p];
      const std::optional<Geometry>& factors = geometries[p];
      const bool may_fuse =
          product.is(kScale) || product.is(kChain) || (product.is(kMul) && flow.contracts);
      if (!may_fuse || !factors || !identical(factors->domain, g->domain)) continue;
      sum.product = product.primitive;
      sum.product_is_second = k == 1;
      sum.inputs = {product.inputs[0], product.inputs[1], sum.inputs[1 - k]};
      g->inputs = {factors->inputs[0], factors->inputs[1], g->inputs[1 - k]};
      break;
    }
  }
  remove_dead_terms();
}

void Staged::remove_dead_terms() {
  const std::vector<int> origins = flow.remove_dead_terms();
  for (size_t t = 0; t < origins.size(); ++t) {
    std::swap(geometries[t], geometries[origins[t]]);
    stages[t] = stages[origins[t]];
  }
  geometries.resize(origins.size());
  stages.resize(origins.size());
}

size_t changed_operands(const Term& term) {
  if (term.is(kScan) || term.is(kWhileLoop))
    return as_opaque(*term.primitive, term.attributes)->control().value().carried;
  return term.primitive->updates ? 1 : 0;
}

bool is_ordered(const Term& term) {
  return has_effect(*term.primitive, term.attributes) || term.primitive->run != nullptr;
}

}  // namespace lamina::internal::fusion
