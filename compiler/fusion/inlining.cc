#include "lamina/compiler/fusion/inlining.h"

#include "lamina/compiler/fusion/index_map.h"
#include "lamina/compiler/fusion/pointwise.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

// In instructions for each element: what a pass over memory is worth, and the most that an inlined
// expression may have. The second also bounds the recursion that writes it.
constexpr double kMostRepeatedWork = 24;
constexpr double kLargestExpression = 256;
// In instructions: the most code that all the copies of an expression may add.
constexpr double kMostRepeatedCode = 1024;

class Inliner {
 public:
  Inliner(Flow& flow, const Geometries& geometries)
      : flow_(flow), geometries_(geometries), notes_(flow.terms.size()) {}

  void run() {
    for (const int result : flow_.results) {
      if (const int t = flow_.producer_of({result}); t != kNone) notes_[t].is_stored = true;
    }
    for (size_t t = 0; t < notes_.size(); ++t) note_uses(t);
    for (size_t t = 0; t < notes_.size(); ++t) measure(t);
    for (size_t t = notes_.size(); t-- > 0;) choose(t);
    for (size_t t = 0; t < notes_.size(); ++t) {
      if (!notes_[t].is_inlined) continue;
      flow_.data[flow_.terms[t].outputs[0]].inlined = static_cast<int>(flow_.inlined.size());
      flow_.inlined.push_back(flow_.terms[t]);
    }
    for (size_t t = 0; t < notes_.size() && !flow_.inlined.empty(); ++t) {
      if (!notes_[t].is_inlined) add_indirect_inputs(flow_.terms[t]);
    }
    for (const Term& term : flow_.inlined) flow_.data[term.outputs[0]].producer = kNone;
  }

 private:
  struct Use {
    size_t term;
    size_t input;
  };
  struct Note {
    absl::InlinedVector<Use, 2> uses;
    // It has to be in memory whatever is inlined.
    bool is_stored = false;
    // The instructions for one element, with the operands that only it uses. Zero if it has no
    // rule.
    double cost = 0;
    // How many more values would have to be stored for it to read them at shifted indices.
    int stores = 0;
    bool is_inlined = false;
    // How often each element is computed, and how many copies of the expression the code has.
    double evaluations = 1;
    double copies = 1;
    // How many inlined terms lie between it and a kernel's own, itself included.
    double depth = 0;
  };

  void note_uses(size_t t) {
    const Term& term = flow_.terms[t];
    for (size_t k = 0; k < term.inputs.size(); ++k) {
      const int producer = flow_.producer_of(term.inputs[k]);
      if (producer == kNone) continue;
      notes_[producer].uses.push_back({t, k});
      if (!geometries_[t] || geometries_[t]->looks_up(k)) notes_[producer].is_stored = true;
    }
  }

  void measure(size_t t) {
    const Term& term = flow_.terms[t];
    const std::optional<Geometry>& g = geometries_[t];
    Note& note = notes_[t];
    note.is_stored = note.is_stored || !g || g->ends_in_memory();
    if (note.is_stored || g->extents().empty() || !can_inline(flow_, term)) return;
    // Such a copy is there to be taken before the update.
    if (term.is(kClone) && flow_.base_of(term.inputs[0].datum).updated) return;
    note.cost = static_cast<double>(g->weight);
    for (size_t k = 0; k < term.inputs.size() && term.primitive->family != Family::kMovement; ++k) {
      if (term.inputs[k].datum == kNone) continue;
      const int producer = flow_.producer_of(term.inputs[k]);
      const Note* operand =
          producer == kNone || notes_[producer].is_stored ? nullptr : &notes_[producer];
      if (operand != nullptr && operand->cost > 0 && operand->uses.size() == 1) {
        note.cost += operand->cost;
        note.stores += operand->stores;
        continue;
      }
      note.cost += 1;
      const bool is_as_large =
          operand != nullptr && identical(flow_.shape_of(term.inputs[k]), g->domain);
      if (is_as_large && (operand->cost == 0 || operand->cost > kMostRepeatedWork)) ++note.stores;
    }
    if (note.cost > kLargestExpression) note.cost = 0;
  }

  // Whether a view with this map leaves out some entries of a dim that is one of its base's loops.
  static bool cuts_loops(const IndexMap& map, const Shape& view, const Geometry& base) {
    for (int64_t d = 0; d < rank(base.domain); ++d) {
      if (!base.is_unrolled(d) &&
          (map[d].from == kNone || !identical(view[map[d].from], base.domain[d])))
        return true;
    }
    return false;
  }

  // How many times the consumer reads an element of the operand, for one evaluation of its own.
  double reads_of(const Use& use) const {
    const Term& user = flow_.terms[use.term];
    const Geometry& g = geometries_[use.term].value();
    const double all = hinted_count(g.domain);
    const double own = hinted_count(flow_.shape_of(user.inputs[use.input]));
    if (user.primitive->family == Family::kMovement) {
      // A small part is computed only on the boundary, and a part of middling size everywhere.
      return use.input < g.first_shifted || 8 * own <= all ? own : all;
    }
    return std::ranges::count(g.inputs[use.input], kPicked) != 0
               ? all * static_cast<double>(g.weight)
               : all;
  }

  void choose(size_t t) {
    Note& note = notes_[t];
    const auto is_shifted_use = [&](const Use& use) {
      return notes_[use.term].is_inlined ||
             use.input >= geometries_[use.term].value().first_shifted;
    };
    const auto may_be_shifted = [&](const Use& use) {
      return is_shifted_use(use) ||
             flow_.data[flow_.terms[use.term].inputs[use.input].datum].parent != kNone;
    };
    if (note.cost == 0 || note.stores > 1 || std::ranges::none_of(note.uses, may_be_shifted))
      return;
    const Geometry& own = geometries_[t].value();
    bool is_shifted = false;
    double reads = 0;
    double copies = 0;
    for (const Use& use : note.uses) {
      const Term& user = flow_.terms[use.term];
      const Datum& view = flow_.data[user.inputs[use.input].datum];
      const std::optional<IndexMap> map = index_map(own.domain, view.type.shape, view.layout);
      if (!map) return;
      is_shifted = is_shifted || is_shifted_use(use) || cuts_loops(*map, view.type.shape, own);
      // The two factors of a square are one evaluation.
      const bool repeats = use.input > 0 && user.inputs[0].datum == user.inputs[use.input].datum &&
                           !user.is(kConcat);
      if (!repeats) reads += notes_[use.term].evaluations * reads_of(use);
      copies += notes_[use.term].copies;
    }
    const double evaluations = reads / std::max(hinted_count(own.domain), 1.0);
    const bool only_moves = flow_.terms[t].primitive->family == Family::kMovement;
    if (!is_shifted || (!only_moves && (evaluations - 1) * note.cost > kMostRepeatedWork) ||
        (copies - 1) * note.cost * static_cast<double>(own.points()) > kMostRepeatedCode ||
        depth_of(note) > kLargestExpression) {
      return;
    }
    note.is_inlined = true;
    note.evaluations = evaluations;
    note.copies = copies;
    note.depth = depth_of(note);
  }

  double depth_of(const Note& note) const {
    double depth = 0;
    for (const Use& use : note.uses) depth = std::max(depth, notes_[use.term].depth + 1);
    return depth;
  }

  void add_indirect_inputs(Term& term) const {
    std::vector<int> pending;
    HashSet<int> seen;
    const auto visit = [&](int datum, bool is_operand) {
      if (datum == kNone) return;
      const Datum& base = flow_.base_of(datum);
      if (base.inlined != kNone) {
        if (seen.insert(base.base).second) pending.push_back(base.inlined);
      } else if (!is_operand && seen.insert(datum).second) {
        term.inputs.push_back({datum});
        ++term.indirect_inputs;
      }
    };
    for (size_t k = 0; k < term.arity(); ++k) visit(term.inputs[k].datum, true);
    while (!pending.empty()) {
      const Term& inner = flow_.inlined[pending.back()];
      pending.pop_back();
      for (const Term::Input& input : inner.inputs) visit(input.datum, false);
    }
  }

  Flow& flow_;
  const Geometries& geometries_;
  // By term.
  std::vector<Note> notes_;
};

}  // namespace

void inline_shifted_values(Flow& flow, const Geometries& geometries) {
  Inliner(flow, geometries).run();
}

}  // namespace lamina::internal::fusion
