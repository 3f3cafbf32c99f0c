#include "lamina/compiler/fusion/unroll.h"

#include <numeric>

#include "lamina/compiler/fusion/views.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

struct Allowance {
  UnrollLimits limits;
  // A Jacobian's basis is mostly zeros, which fold away.
  int64_t longest_basis;
  // In instructions. A term that has to be unrolled may take four times as many.
  int64_t dearest_term;
  // A loop up to this length would be all overhead if it were innermost.
  int64_t longest_trailing = 4;
};

// By Unrolling.
constexpr Allowance kAllowances[] = {
    {{.dim = 16, .reduction = 8, .table = 8}, 32, 1024},
    {{.dim = 16, .reduction = 8, .table = 8}, 32, 1024},
    {{.dim = 8, .reduction = 8, .table = 4}, 8, 96},
    {{.dim = 4, .reduction = 4, .table = 2}, 0, 16},
    {{.dim = 16, .reduction = 3, .table = 8, .column = 32, .streams_products = true}, 0, 1024, 3},
};
constexpr UnrollLimits kAny = {.dim = 2048, .reduction = 2048, .table = 32};
// In elements: a term with a smaller output has little time to save.
constexpr double kLarge = 32768;
constexpr int64_t kDearestStraightTerm = 1 << 16;
// A reduction of all loops is a row only if it stays in the cache.
constexpr int64_t kLongestSoleRow = 16384;

bool is_at_most(SymInt size, int64_t limit) { return !size.is_symbolic() && size <= limit; }

// Sets of dims that are tied together, each of which is unrolled or not.
class Classes {
 public:
  Classes(const Flow& flow, const Geometries& geometries, const Allowance& allowance)
      : flow_(flow), allowance_(allowance) {
    for (const Datum& datum : flow.data) of_data_.push_back(add(datum.type.shape));
    for (const auto& geometry : geometries)
      of_terms_.push_back(geometry ? add(geometry->domain) : 0);
    parents_.resize(marks_.size());
    std::iota(parents_.begin(), parents_.end(), 0);
    for (size_t i = 0; i < flow.data.size(); ++i) {
      const int producer = flow.base_of(static_cast<int>(i)).producer;
      fused_.push_back(producer != kNone && geometries[producer].has_value());
      if (fused_[i] && flow.data[i].parent != kNone) add_view(i);
    }
    for (size_t t = 0; t < geometries.size(); ++t) {
      if (const auto& geometry = geometries[t]) add_term(t, *geometry);
    }
  }

  bool is_marked(size_t term, int64_t dim) { return marks_[find(of_terms_[term] + dim)]; }

 private:
  size_t add(const Shape& shape) {
    marks_.resize(marks_.size() + shape.size());
    return marks_.size() - shape.size();
  }
  size_t find(size_t i) {
    while (parents_[i] != i) i = parents_[i] = parents_[parents_[i]];
    return i;
  }
  void mark(size_t i) { marks_[find(i)] = true; }
  void tie(size_t a, size_t b) {
    if (marks_[find(a)]) mark(b);
    parents_[find(a)] = find(b);
  }

  // The strides of a view over its parent, if that were packed, show which dims are the same.
  void add_view(size_t i) {
    const Datum& view = flow_.data[i];
    const Shape& from = flow_.data[view.parent].type.shape;
    const Shape& to = view.type.shape;
    const Layout packed = packed_layout(from);
    const Shape strides = view_layout(view, from, packed).value().strides;
    Shape changed;
    std::vector<size_t> dims;
    std::vector<bool> kept(to.size());
    for (size_t d = 0; d < from.size(); ++d) {
      size_t e = 0;
      while (e < to.size() &&
             !(identical(to[e], from[d]) && identical(strides[e], packed.strides[d])))
        ++e;
      if (e < to.size()) {
        tie(of_data_[view.parent] + d, of_data_[i] + e);
        kept[e] = true;
      } else {
        changed.push_back(from[d]);
        dims.push_back(of_data_[view.parent] + d);
      }
    }
    const int64_t limit = changed.size() > 1 ? 4 * allowance_.limits.dim : allowance_.limits.dim;
    if (fixed_count(changed).value_or(INT64_MAX) > limit) return;
    for (size_t e = 0; e < to.size(); ++e) {
      if (!kept[e] && !identical(strides[e], 0) && is_at_most(to[e], limit))
        dims.push_back(of_data_[i] + e);
    }
    for (const size_t dim : dims) mark(dim);
  }

  void add_term(size_t t, const Geometry& g) {
    const Term& term = flow_.terms[t];
    const auto add_ties = [&](int datum, const Ties& ties) {
      const Datum& x = flow_.data[datum];
      const bool basis = flow_.base_of(datum).sparse;
      for (size_t d = 0; d < ties.size(); ++d) {
        if (identical(x.layout.strides[d], 0)) continue;
        if (ties[d] == kPicked) mark(of_data_[datum] + d);
        if (ties[d] < 0) continue;
        if (fused_[datum]) tie(of_data_[datum] + d, of_terms_[t] + ties[d]);
        if (basis && is_at_most(x.type.shape[d], allowance_.longest_basis))
          mark(of_terms_[t] + ties[d]);
      }
    };
    bool flat =
        term.inputs.size() != 1 || identical(g.domain, flow_.data[term.outputs[0]].type.shape);
    for (size_t k = 0; k < term.inputs.size(); ++k) {
      const int datum = term.inputs[k].datum;
      if (datum == kNone || flow_.repeated_value(datum)) continue;
      add_ties(datum, g.inputs[k]);
      const Shape& shape = flow_.data[datum].type.shape;
      flat = flat && (shape.empty() ||
                      (identical(shape, g.domain) && is_packed(shape, flow_.data[datum].layout)));
    }
    add_ties(term.outputs[0], g.output);
    // A very short innermost loop is unrolled, unless it merges with the one around it.
    bool trailing = !flat;
    for (int64_t d = rank(g.domain); d-- > 0;) {
      trailing = trailing && is_at_most(g.domain[d], allowance_.longest_trailing);
      if (trailing || g.is_unrolled(d)) mark(of_terms_[t] + d);
    }
  }

  const Flow& flow_;
  const Allowance& allowance_;
  // Where the dims of each begin.
  std::vector<size_t> of_data_;
  std::vector<size_t> of_terms_;
  std::vector<bool> fused_;
  std::vector<size_t> parents_;
  std::vector<bool> marks_;
};

// Says whether the term can still be fused.
bool choose_ending(const Term& term, DType dtype, Geometry& g) {
  const Shape extents = g.extents();
  const int kept = g.output_axes();
  if (g.ends_in_memory() || kept == rank(extents)) return true;
  const bool trailing = std::all_of(g.output.begin(), g.output.end(), [&](int64_t dim) {
    return dim < 0 || g.is_unrolled(dim) || g.axis_of(dim) < kept;
  });
  if (trailing && (kept > 0 || fixed_count(extents).value_or(INT64_MAX) <= kLongestSoleRow)) {
    g.ending = Geometry::Ending::kRowReduction;
    return true;
  }
  g.ending = Geometry::Ending::kAccumulation;
  return term.is(kSum) && dtype != DType::kBool;
}

}  // namespace

Geometries unroll_short_dims(const Flow& flow, Unrolling unrolling) {
  const auto allowance_of = [&](const Term& term) {
    const bool spared = unrolling == Unrolling::kFreeWhereLarge && term.outputs.size() == 1 &&
                        hinted_count(flow.data[term.outputs[0]].type.shape) < kLarge;
    return kAllowances[static_cast<size_t>(spared ? Unrolling::kSparing : unrolling)];
  };
  Geometries geometries;
  for (const Term& term : flow.terms) {
    const Allowance allowance = allowance_of(term);
    std::optional<Geometry>& g = geometries.emplace_back(geometry_of(flow, term, allowance.limits));
    if (g && g->cost() > 4 * allowance.dearest_term) g.reset();
  }
  Classes classes(flow, geometries, kAllowances[static_cast<size_t>(unrolling)]);
  for (size_t t = 0; t < geometries.size(); ++t) {
    std::optional<Geometry>& g = geometries[t];
    if (!g) continue;
    const int64_t dearest = allowance_of(flow.terms[t]).dearest_term;
    for (int64_t d = rank(g->domain); d-- > 0;) {
      if (classes.is_marked(t, d) && is_at_most(g->domain[d], dearest / g->cost()))
        g->unrolled |= 1U << d;
    }
    const Term& term = flow.terms[t];
    if (!choose_ending(term, flow.data[term.outputs[0]].type.dtype, *g)) g.reset();
  }
  return geometries;
}

Geometries unroll_everything(const Flow& flow, const std::vector<bool>& in_memory) {
  Geometries geometries;
  for (const Term& term : flow.terms) {
    std::optional<Geometry>& g = geometries.emplace_back(geometry_of(flow, term, kAny, in_memory));
    if (!g) continue;
    if (fixed_count(g->domain).value_or(INT64_MAX) > kDearestStraightTerm / g->weight) {
      g.reset();
    } else {
      g->unrolled = (1U << g->domain.size()) - 1;
    }
  }
  return geometries;
}

}  // namespace lamina::internal::fusion
