#include "lamina/compiler/fusion/scalar_program.h"

#include <cstring>
#include <map>

#include "lamina/compiler/fusion/index_map.h"
#include "lamina/compiler/fusion/unroll.h"
#include "lamina/core/dense.h"
#include "lamina/ops/formulas.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

constexpr UnrollLimits kLimits = {.dim = 1024, .reduction = 64, .table = 32};
// In instructions, for one column and before zeros have been folded.
constexpr int64_t kDearestTerm = 8192;
constexpr int64_t kDearestProgram = int64_t{1} << 22;
constexpr int64_t kFewestColumns = 4;
constexpr int64_t kMostColumns = 4096;
// The average cost of a term up to which a program is clearly scalar, without and with columns.
constexpr int64_t kSmallTerm = 24;
constexpr int64_t kSmallTermWithColumns = 64;
// One term in this many may be an exception: one that does not fit, or breaks up a shared loop.
constexpr int64_t kTermsPerException = 16;

// Whether the rows of a constant are unit vectors or zero, and give each column once.
bool is_basis(const Dense& x) {
  if (x.dim() < 2 || x.size(0) < kFewestColumns || x.numel / x.size(0) > x.size(0)) return false;
  return visit_dtype(x.dtype(), [&]<class T>(T) {
    int64_t ones = 0;
    for (const T element : absl::MakeSpan(x.data<T>(), x.numel)) {
      const auto value = convert_element<double>(element);
      if (value != 0 && value != 1) return false;
      ones += value == 1 ? 1 : 0;
    }
    return ones == x.numel / x.size(0);
  });
}

// The first dim of this size along which a constant's elements differ. Folding may have repeated
// the constant for each example of a batch that is as long.
int varying_dim(const Datum& x, int64_t size) {
  const std::byte* const first = as_dense(x.constant)->bytes();
  for (int d = 0; d < rank(x.type.shape); ++d) {
    const int64_t step = x.layout.strides[d] * element_size(x.type.dtype);
    if (x.type.shape[d] == size &&
        (d > 0 || std::memcmp(first, first + step, step * (size - 1)) != 0))
      return d;
  }
  return kNone;
}

// One dim as it passes through a flow.
struct Thread {
  SymInt size = 0;
  // The dim of each base, and of each term's domain, that it is.
  std::vector<int> of_data;
  std::vector<int> of_terms;
  // How many terms follow it, and how many take it apart.
  int64_t followers = 0;
  int64_t breaks = 0;

  bool exists() const { return !of_terms.empty(); }
  int of_term(size_t t) const { return exists() ? of_terms[t] : kNone; }
  bool is_unbroken() const { return followers > 0 && breaks * kTermsPerException <= followers; }
};

class Surveyor {
 public:
  explicit Surveyor(const Flow& flow) : flow_(flow) {
    for (const Term& term : flow.terms) {
      std::optional<Geometry>& g = geometries_.emplace_back(geometry_of(flow, term, kLimits));
      if (g && (g->ending != Geometry::Ending::kValue || g->first_shifted != SIZE_MAX)) g.reset();
    }
  }

  std::optional<ScalarProgram> run() && {
    find_columns();
    find_batch();
    Shape loops;
    if (batch_.exists()) loops.push_back(batch_.size);
    if (columns_.exists()) loops.push_back(columns_.size);
    int64_t cost = 0;
    int64_t misfits = 0;
    int64_t calls = 0;
    for (size_t t = 0; t < geometries_.size(); ++t) {
      std::optional<Geometry>& g = geometries_[t];
      if (g && !share_loops(t, *g, loops)) g.reset();
      cost += g ? g->cost() : 0;
      misfits += g ? 0 : 1;
      if (g && flow_.terms[t].primitive->family == Family::kElementwise)
        calls += g->weight >= formulas::kElementary ? 1 : 0;
    }
    const int64_t terms = std::ssize(geometries_);
    if (cost > kDearestProgram || misfits * kTermsPerException > terms) return std::nullopt;
    // A chain of maths functions is better cut into kernels that share their code.
    const bool is_clear = calls * kTermsPerException <= terms &&
                          cost <= terms * (columns_.exists() ? kSmallTermWithColumns : kSmallTerm);
    if (!is_clear && !columns_.exists()) return std::nullopt;
    if (misfits > 0) {
      Geometries usual = unroll_short_dims(flow_, Unrolling::kFree);
      for (size_t t = 0; t < usual.size(); ++t) {
        if (!geometries_[t]) geometries_[t] = std::move(usual[t]);
      }
    }
    return ScalarProgram{std::move(geometries_), is_clear};
  }

 private:
  // The dim of a view that is the whole of its base's dim `of_base`.
  int dim_in_view(int datum, int of_base) const {
    const Datum& view = flow_.data[datum];
    const Datum& base = flow_.base_of(datum);
    for (int d = 0; d < rank(view.type.shape); ++d) {
      if (identical(view.type.shape[d], base.type.shape[of_base]) &&
          identical(view.layout.strides[d], base.layout.strides[of_base]))
        return d;
    }
    return kNone;
  }

  bool is_free(size_t t, int64_t dim, const Thread& other) const {
    const Geometry& g = geometries_[t].value();
    return dim >= 0 && !g.is_unrolled(dim) && dim != other.of_term(t) &&
           std::ranges::count(g.output, dim) != 0;
  }

  void assign(Thread& thread, size_t t, int64_t dim) const {
    const Ties& output = geometries_[t].value().output;
    thread.of_terms[t] = static_cast<int>(dim);
    thread.of_data[flow_.terms[t].outputs[0]] =
        static_cast<int>(std::ranges::find(output, dim) - output.begin());
  }

  // A term has the dim if an operand has.
  void follow_forward(Thread& thread, const Thread& other) const {
    thread.followers = thread.breaks = 0;
    for (size_t t = 0; t < flow_.terms.size(); ++t) {
      if (!geometries_[t]) continue;
      const Term& term = flow_.terms[t];
      bool reads_it = false;
      for (size_t k = 0; k < term.inputs.size(); ++k) {
        const int datum = term.inputs[k].datum;
        const int of_base = datum == kNone ? kNone : thread.of_data[flow_.data[datum].base];
        if (of_base == kNone) continue;
        reads_it = reads_it || flow_.base_of(datum).producer != kNone;
        const int d = dim_in_view(datum, of_base);
        const int64_t tie = d == kNone ? kUnit : geometries_[t].value().inputs[k][d];
        if (is_free(t, tie, other)) assign(thread, t, tie);
      }
      if (thread.of_terms[t] != kNone) {
        ++thread.followers;
      } else if (reads_it && !term.is(kClone)) {
        ++thread.breaks;
      }
    }
  }

  // So has a term whose value meets the dim later, such as a tensor of zeros.
  void follow_backward(Thread& thread, const Thread& other) const {
    for (size_t t = flow_.terms.size(); t-- > 0;) {
      for (size_t k = 0; thread.of_terms[t] != kNone && k < flow_.terms[t].inputs.size(); ++k) {
        const Term::Input& input = flow_.terms[t].inputs[k];
        const int producer = flow_.producer_of(input);
        if (producer == kNone || !geometries_[producer] || thread.of_terms[producer] != kNone)
          continue;
        const Ties& output = geometries_[producer].value().output;
        for (int of_base = 0; of_base < std::ssize(output); ++of_base) {
          const int d = dim_in_view(input.datum, of_base);
          if (d != kNone && geometries_[t].value().inputs[k][d] == thread.of_terms[t] &&
              is_free(producer, output[of_base], other))
            assign(thread, producer, output[of_base]);
        }
      }
    }
  }

  // Follows a dim from the bases that `thread` has it in. It is never the dim that `other` is.
  void follow(Thread& thread, const Thread& other) const {
    thread.of_terms.assign(flow_.terms.size(), kNone);
    for (size_t t = 0; t < flow_.terms.size(); ++t) {
      const int given = geometries_[t] ? thread.of_data[flow_.terms[t].outputs[0]] : kNone;
      if (given != kNone) assign(thread, t, given);
    }
    follow_forward(thread, other);
    follow_backward(thread, other);
    follow_forward(thread, other);
  }

  bool is_computed_basis(const Datum& base) const {
    if (base.producer == kNone || rank(base.type.shape) != 2 || !is_floating_point(base.type.dtype))
      return false;
    const Term* term = &flow_.terms[base.producer];
    if (!term->is(kConvert) || flow_.producer_of(term->inputs[0]) == kNone) return term->is(kEye);
    term = &flow_.terms[flow_.producer_of(term->inputs[0])];
    return term->is(kEq) && std::ranges::all_of(term->inputs, [&](const Term::Input& input) {
             return input.datum != kNone && flow_.base_of(input.datum).constant.defined();
           });
  }

  void find_columns() {
    std::vector<bool> bases(flow_.data.size());
    for (size_t i = 0; i < bases.size(); ++i) {
      const Datum& x = flow_.data[i];
      bases[i] = x.sparse ? is_basis(*as_dense(x.constant)) : is_computed_basis(x);
    }
    std::map<int64_t, int64_t> uses;
    for (const Term& term : flow_.terms) {
      for (const Term::Input& input : term.inputs) {
        if (input.datum == kNone || !bases[flow_.data[input.datum].base] || term.outputs.empty())
          continue;
        const SymInt count = flow_.base_of(input.datum).type.shape[0];
        if (flow_.data[term.outputs[0]].tangent && at_most({count}, kMostColumns)) ++uses[count];
      }
    }
    if (uses.empty()) return;
    columns_.size = std::ranges::max_element(uses, {}, [](auto use) { return use.second; })->first;
    for (size_t i = 0; i < bases.size(); ++i) {
      const Datum& x = flow_.data[i];
      int& dim = columns_.of_data.emplace_back(kNone);
      if (x.constant.defined() && x.constant.numel() > 1 && (bases[i] || x.tangent)) {
        dim = varying_dim(x, columns_.size);
      } else if (bases[i] && geometries_[x.producer] && identical(x.type.shape[0], columns_.size)) {
        dim = 0;
      }
    }
    follow(columns_, batch_);
    if (!columns_.is_unbroken()) columns_ = {};
  }

  void find_batch() {
    const Datum* largest = nullptr;
    for (const Datum& x : flow_.data) {
      if (x.source != kNone &&
          (largest == nullptr || hinted_count(x.type.shape) > hinted_count(largest->type.shape)))
        largest = &x;
    }
    for (int d = 0; largest != nullptr && d < rank(largest->type.shape); ++d) {
      Thread thread = {largest->type.shape[d]};
      if (at_most({thread.size}, 1)) continue;
      for (const Datum& x : flow_.data) {
        const bool starts =
            x.source != kNone && d < rank(x.type.shape) && identical(x.type.shape[d], thread.size);
        thread.of_data.push_back(starts ? d : kNone);
      }
      follow(thread, columns_);
      if (thread.is_unbroken() && 2 * thread.followers > std::ssize(flow_.terms) &&
          thread.followers > batch_.followers)
        batch_ = std::move(thread);
    }
  }

  // Makes the copy of some of a value's columns, which gives a block of a Jacobian, part of the
  // kernel that computes them.
  void find_window(size_t t, Geometry& g) const {
    const Term& term = flow_.terms[t];
    if (!columns_.exists() || !term.is(kClone) || columns_.of_terms[t] != kNone) return;
    const Datum& view = flow_.data[term.inputs[0].datum];
    const Datum& base = flow_.data[view.base];
    const int column = columns_.of_data[view.base];
    if (column == kNone || base.producer == kNone || !geometries_[base.producer]) return;
    const std::optional<IndexMap> map = index_map(base.type.shape, view.type.shape, view.layout);
    if (!map) return;
    const DimMap& along = (*map)[column];
    const int example = batch_.exists() ? batch_.of_data[view.base] : kNone;
    if (along.start.is_symbolic() || (along.from != kNone && along.step != 1) ||
        (example == kNone ? kNone : (*map)[example].from) != batch_.of_term(t) ||
        (example != kNone && (batch_.of_term(t) == kNone || (*map)[example].step != 1)))
      return;
    g.ending = Geometry::Ending::kWindow;
    g.column_dim = along.from;
    g.first_column = along.start;
    g.windowed_dim = column;
  }

  // Says whether the term fits.
  bool share_loops(size_t t, Geometry& g, const Shape& loops) const {
    g.shared_loops = loops;
    g.has_columns = columns_.exists();
    g.column_dim = columns_.of_term(t);
    find_window(t, g);
    Shape unrolled;
    for (int d = 0; d < rank(g.domain); ++d) {
      if (d == g.column_dim || d == batch_.of_term(t)) continue;
      g.unrolled |= 1U << d;
      unrolled.push_back(g.domain[d]);
    }
    const int64_t most = g.ending == Geometry::Ending::kWindow ? kMostColumns : kDearestTerm;
    // A copy that stands alone is faster as a loop.
    const Term& term = flow_.terms[t];
    const bool is_lone_copy = term.is(kClone) && columns_.exists() && g.column_dim == kNone &&
                              g.ending == Geometry::Ending::kValue &&
                              columns_.of_data[flow_.data[term.inputs[0].datum].base] != kNone;
    return !is_lone_copy && at_most(unrolled, most / g.weight);
  }

  const Flow& flow_;
  Geometries geometries_;
  Thread columns_;
  Thread batch_;
};

}  // namespace

std::optional<ScalarProgram> as_scalar_program(const Flow& flow) { return Surveyor(flow).run(); }

}  // namespace lamina::internal::fusion
